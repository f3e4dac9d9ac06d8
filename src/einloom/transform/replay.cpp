#include "einloom/transform/replay.h"

#include <algorithm>

#include "einloom/ir/primitive.h"

namespace einloom {

std::vector<Tensor> replay(const Graph& graph, const std::vector<ValueId>& roots,
                           Substitution substitution) {
  const GraphData& data = graph.data();
  const auto is_replaced = [&](ValueId value) { return substitution.contains(value); };
  const auto current = [&](const std::vector<ValueId>& values) {
    std::vector<Tensor> tensors;
    tensors.reserve(values.size());
    for (const ValueId id : values) {
      tensors.push_back(is_replaced(id) ? substitution.at(id) : Tensor(graph, id));
    }
    return tensors;
  };
  const ValueId first = substitution.empty() ? 0 : substitution.begin()->first;
  const InternalScope scope(graph);
  for (const int index :
       data.live_nodes(roots, [&](ValueId id) { return id < first || is_replaced(id); })) {
    const Node& node = data.nodes[index];
    if (std::ranges::none_of(node.operands, is_replaced)) continue;
    std::vector<ResultType> types;
    types.reserve(node.results.size());
    for (const ValueId id : node.results) {
      types.push_back({data.values[id].dtype, data.values[id].shape, data.values[id].mesh});
    }
    const std::vector<Tensor> copies =
        add_node(Tensor(graph, node.results[0]).mesh(), node.primitive, current(node.operands),
                 types, node.signature);
    for (std::size_t i = 0; i < copies.size(); ++i)
      substitution.emplace(node.results[i], copies[i]);
  }
  return current(roots);
}

std::vector<ValueId> ids_of(const std::vector<Tensor>& tensors) {
  std::vector<ValueId> ids(tensors.size());
  std::ranges::transform(tensors, ids.begin(), &Tensor::id);
  return ids;
}

}  // namespace einloom
