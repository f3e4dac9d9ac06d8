#include "einloom/transform/loop_tracer.h"

#include <algorithm>
#include <set>

#include "einloom/base/fail.h"
#include "einloom/prim/alias.h"
#include "einloom/prim/input.h"
#include "einloom/prim/map.h"
#include "einloom/prim/view.h"
#include "einloom/transform/gradients.h"
#include "einloom/transform/replay.h"

namespace einloom {
namespace {

Tensor parameter(const Mesh& mesh, const Shape& shape, DType dtype) {
  return add_opaque_node(mesh, std::make_shared<prim::Parameter>(), {}, {{dtype, shape}})[0];
}

// The gradient of a scan is a scan the other way. Each of its steps repeats one forward step from
// the carried values, whose history is the forward scan's last results.
class DifferentiableLoop final : public prim::Loop {
 public:
  using Loop::Loop;

  std::vector<Gradient> gradients(const Backward& backward) const override {
    if (!trip_count) fail("while_loop has no gradient. Use scan, or stop_gradient.");
    const std::vector<Tensor>& operands = backward.operands;
    const Graph& graph = operands[0].graph();
    const std::size_t carried_count = body.carried.size();
    const std::size_t first_captured = carried_count + body.sliced.size();
    LoopTracer loop(graph, trip_count, !reverse);

    // One captured value may depend on another, so each gets a node of its own to stop at.
    std::vector<Tensor> inputs;
    std::vector<ValueId> ids = body.carried;
    ids.insert(ids.end(), body.sliced.begin(), body.sliced.end());
    ids.insert(ids.end(), body.captured.begin(), body.captured.end());
    Substitution substitution;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const Tensor& whole =
          i < carried_count ? backward.results.end()[i - carried_count] : operands[i];
      inputs.push_back(i < first_captured ? loop.slice(whole) : prim::alias({whole})[0]);
      substitution.emplace(ids[i], inputs.back());
    }

    std::vector<ValueId> roots;
    std::vector<Gradient> upstream;
    std::vector<std::size_t> carried;  // The operands whose gradients the new loop carries.
    for (std::size_t i = 0; i < backward.results.size(); ++i) {
      const Gradient& given = backward.result_gradients[i];
      if (i < carried_count && is_inexact(operands[i].dtype())) {
        roots.push_back(body.next[i]);
        upstream.emplace_back(loop.carry(given ? *given : zeros_like(operands[i])));
        carried.push_back(i);
      } else if (given) {
        roots.push_back(body.stacked[i - carried_count]);
        upstream.emplace_back(loop.slice(*given));
      }
    }
    std::vector<Tensor> varying;
    std::vector<std::size_t> wanted;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (i >= carried_count && !backward.wanted[i]) continue;
      varying.push_back(inputs[i]);
      wanted.push_back(i);
    }
    const std::vector<Gradient> slopes =
        einloom::gradients(replay(graph, roots, substitution), varying, upstream);

    std::vector<Tensor> next;
    std::vector<Tensor> stacked;
    std::vector<std::size_t> sliced;
    for (std::size_t k = 0; k < wanted.size(); ++k) {
      const std::size_t i = wanted[k];
      const Gradient& slope = slopes[k];
      if (i < carried_count) {
        if (is_inexact(operands[i].dtype()))
          next.push_back(slope ? *slope : zeros_like(operands[i]));
      } else if (slope && i < first_captured) {
        stacked.push_back(*slope);
        sliced.push_back(i);
      } else if (slope) {
        const Tensor term = cast(*slope, accumulator_type(slope->dtype()));
        next.push_back(loop.carry(zeros_like(term)) + term);
        carried.push_back(i);
      }
    }
    const LoopTracer::Results results = std::move(loop).finish(next, stacked);
    std::vector<Gradient> result(operands.size());
    for (std::size_t k = 0; k < carried.size(); ++k) result[carried[k]] = results.last[k];
    for (std::size_t k = 0; k < sliced.size(); ++k) {
      result[sliced[k]] = prim::rename(results.stacked[k], operands[sliced[k]].shape());
    }
    return result;
  }

 private:
  static Tensor zeros_like(const Tensor& x) {
    return prim::broadcast(prim::scalar(x.mesh(), 0, x.dtype()), x.shape());
  }
};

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
  if (trip_count_) body.stacked.insert(body.stacked.end(), carried_.begin(), carried_.end());
  std::vector<ValueId> roots = body.next;
  roots.insert(roots.end(), body.stacked.begin(), body.stacked.end());

  std::set<ValueId> varying(carried_.begin(), carried_.end());
  for (const auto& [entry, tensor] : slices_) varying.insert(entry);
  std::set<ValueId> used(roots.begin(), roots.end());
  for (const int index : data.live_nodes(roots, [&](ValueId id) { return id < first_value_; })) {
    const Node& node = data.nodes[index];
    if (std::ranges::none_of(node.operands, [&](ValueId id) { return varying.contains(id); }))
      continue;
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

  std::vector<ResultType> types;
  for (const ValueId id : roots) {
    const Value& value = data.values[id];
    const Dimension steps{value.shape.unused_name("_step"), trip_count_.value_or(0)};
    const bool is_stacked = types.size() >= next.size();
    types.push_back(
        {value.dtype, is_stacked ? Shape{steps} + value.shape : value.shape, value.mesh});
  }
  const std::vector<Tensor> results =
      add_opaque_node(operands[0].mesh(),
                      std::make_shared<DifferentiableLoop>(std::move(body), trip_count_, reverse_),
                      operands, std::move(types));
  const auto first_stacked = results.begin() + std::ssize(next);
  return {{results.begin(), first_stacked}, {first_stacked, first_stacked + std::ssize(stacked)}};
}

}  // namespace einloom
