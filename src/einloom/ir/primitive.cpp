#include "einloom/ir/primitive.h"

#include <algorithm>

#include "einloom/base/fail.h"
#include "einloom/ir/graph_data.h"

namespace einloom {

const Tensor& Backward::upstream() const {
  for (const Gradient& gradient : result_gradients) {
    if (gradient) return *gradient;
  }
  throw std::logic_error("a gradient rule was called without a gradient");
}

std::vector<Gradient> Primitive::gradients(const Backward& backward) const {
  std::vector<Gradient> result(backward.operands.size());
  for (int operand = 0; operand < std::ssize(result); ++operand) {
    if (backward.wanted[operand]) result[operand] = gradient(backward, operand);
  }
  return result;
}

std::vector<Tensor> add_node(const Mesh& mesh, std::shared_ptr<const Primitive> primitive,
                             const std::vector<Tensor>& operands, std::vector<ResultType> results,
                             Signature signature) {
  GraphData& graph = mesh.graph().data();
  Node node{.primitive = std::move(primitive), .signature = std::move(signature)};
  for (const Tensor& operand : operands) {
    expect_graph(node.primitive->name(), operand, mesh.graph());
    if (operand.mesh() != mesh && !node.primitive->crosses_meshes()) {
      fail(R"({}: tensor {} is on mesh "{}", not "{}". Move it with replace_mesh.)",
           node.primitive->name(), to_string(operand), operand.mesh().name(), mesh.name());
    }
    node.operands.push_back(operand.id());
  }
  // Counting refuses shapes whose size overflows.
  element_count(node.signature.extents());
  for (const ResultType& result : results) result.shape.size();

  std::vector<Tensor> tensors;
  for (auto& [dtype, shape, own_mesh] : results) {
    node.results.push_back(static_cast<ValueId>(graph.values.size()));
    tensors.emplace_back(mesh.graph(), node.results.back());
    graph.values.push_back({.dtype = dtype,
                            .shape = std::move(shape),
                            .mesh = own_mesh.value_or(mesh.id()),
                            .node = static_cast<int>(graph.nodes.size()),
                            .internal = graph.internal_depth > 0});
  }
  graph.nodes.push_back(std::move(node));
  return tensors;
}

std::vector<Tensor> add_opaque_node(const Mesh& mesh, std::shared_ptr<const Primitive> primitive,
                                    const std::vector<Tensor>& operands,
                                    std::vector<ResultType> results) {
  Signature signature;
  signature.operands.resize(operands.size());
  signature.results.resize(results.size());
  return add_node(mesh, std::move(primitive), operands, std::move(results), std::move(signature));
}

}  // namespace einloom
