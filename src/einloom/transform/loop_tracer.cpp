#include "einloom/transform/loop_tracer.h"

#include <algorithm>
#include <set>

#include "einloom/transform/differentiable_loop.h"
#include "einloom/transform/replay.h"

namespace einloom {
namespace {

Tensor parameter(const Mesh& mesh, const Shape& shape, DType dtype) {
  return add_opaque_node(mesh, std::make_shared<prim::Parameter>(), {}, {{dtype, shape}})[0];
}

}  // namespace

LoopTracer::LoopTracer(Graph graph, std::optional<Index> trip_count, bool reverse)
    : graph_(std::move(graph)),
      trip_count_(trip_count),
      reverse_(reverse),
      first_value_(static_cast<ValueId>(graph_.data().values.size())) {}

Tensor LoopTracer::carry(const Tensor& initial) {
  expect_graph("loop", initial, graph_);
  Tensor current = parameter(initial.mesh(), initial.shape(), initial.dtype());
  initial_.push_back(initial);
  carried_.push_back(current.id());
  return current;
}

Tensor LoopTracer::slice(const Tensor& tensor) {
  expect_graph("loop", tensor, graph_);
  Tensor entry =
      parameter(tensor.mesh(), tensor.shape() - Shape{tensor.shape()[0]}, tensor.dtype());
  slices_.emplace_back(entry.id(), tensor);
  return entry;
}

LoopTracer::Results LoopTracer::finish(const std::vector<Tensor>& next,
                                       const std::vector<Tensor>& stacked) && {
  if (next.empty() && stacked.empty()) return {};
  const GraphData& data = graph_.data();
  prim::LoopBody body{.carried = carried_, .next = ids_of(next), .stacked = ids_of(stacked)};
  std::vector<ValueId> roots = body.next;
  roots.insert(roots.end(), body.stacked.begin(), body.stacked.end());

  std::set<ValueId> varying(carried_.begin(), carried_.end());
  for (const auto& [entry, tensor] : slices_) varying.insert(entry);
  std::set<ValueId> used(roots.begin(), roots.end());
  std::vector<int> nodes;
  for (const int index : data.live_nodes(roots, [&](ValueId id) { return id < first_value_; })) {
    const Node& node = data.nodes[index];
    if (std::ranges::none_of(node.operands, [&](ValueId id) { return varying.contains(id); }))
      continue;
    nodes.push_back(index);
    used.insert(node.operands.begin(), node.operands.end());
    varying.insert(node.results.begin(), node.results.end());
  }

  std::vector<Tensor> operands = initial_;
  for (const auto& [entry, tensor] : slices_) {
    if (!used.contains(entry)) continue;
    body.sliced.push_back(entry);
    operands.push_back(tensor);
  }
  std::ranges::set_difference(used, varying, std::back_inserter(body.captured));
  for (const ValueId id : body.captured) operands.emplace_back(graph_, id);

  const auto loop = DifferentiableLoop::make(data, std::move(body), nodes, trip_count_, reverse_);
  roots = loop->body.next;
  roots.insert(roots.end(), loop->body.stacked.begin(), loop->body.stacked.end());
  std::vector<ResultType> types;
  for (const ValueId id : roots) {
    const Value& value = data.values[id];
    const Dimension steps{value.shape.unused_name("_step"), trip_count_.value_or(0)};
    const bool is_stacked = types.size() >= next.size();
    types.push_back(
        {value.dtype, is_stacked ? Shape{steps} + value.shape : value.shape, value.mesh});
  }
  const std::vector<Tensor> results =
      add_opaque_node(operands[0].mesh(), loop, operands, std::move(types));
  const auto first_stacked = results.begin() + std::ssize(next);
  return {{results.begin(), first_stacked}, {first_stacked, first_stacked + std::ssize(stacked)}};
}

}  // namespace einloom
