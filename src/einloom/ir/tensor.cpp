#include "einloom/ir/tensor.h"

#include <algorithm>

#include "einloom/base/fail.h"
#include "einloom/ir/graph_data.h"

namespace einloom {

Graph::Graph() : data_(std::make_shared<GraphData>()) {}

std::vector<Tensor> Graph::all_variables() const {
  std::vector<Tensor> tensors;
  for (const Variable& variable : data_->variables) tensors.emplace_back(*this, variable.value);
  return tensors;
}

std::vector<Tensor> Graph::trainable_variables() const {
  std::vector<Tensor> tensors;
  for (const Variable& variable : data_->variables) {
    if (variable.trainable) tensors.emplace_back(*this, variable.value);
  }
  return tensors;
}

std::string Graph::unique_name(const std::string& name) const {
  const int count = data_->name_counts[name]++;
  return count == 0 ? name : unique_name(fmt::format("{}_{}", name, count));
}

std::string Graph::to_string() const { return einloom::to_string(*data_); }

Mesh::Mesh(Graph graph, const std::string& name) : graph_(std::move(graph)) {
  auto& meshes = graph_.data().meshes;
  id_ = static_cast<int>(std::ranges::find(meshes, name) - meshes.begin());
  if (id_ == std::ssize(meshes)) meshes.push_back(name);
}

const std::string& Mesh::name() const { return graph_.data().meshes[id_]; }

Mesh Tensor::mesh() const { return {graph_, graph_.data().values[id_].mesh}; }
const Shape& Tensor::shape() const { return graph_.data().values[id_].shape; }
DType Tensor::dtype() const { return graph_.data().values[id_].dtype; }
std::string Tensor::name() const { return graph_.data().name_of(id_); }

Tensor Tensor::named(std::string name) const {
  std::string& own = graph_.data().values[id_].name;
  if (own.empty()) own = std::move(name);
  return *this;
}

std::string to_string(const Tensor& tensor) {
  return tensor.name() + " " + to_string(tensor.shape());
}

void expect_graph(std::string_view operation, const Tensor& tensor, const Graph& graph) {
  if (tensor.graph() != graph) {
    fail("{}: tensor {} belongs to another graph", operation, to_string(tensor));
  }
}

InternalScope::InternalScope(Graph graph) : graph_(std::move(graph)) {
  ++graph_.data().internal_depth;
}
InternalScope::~InternalScope() { --graph_.data().internal_depth; }

}  // namespace einloom
