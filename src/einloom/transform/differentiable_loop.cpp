#include "einloom/transform/differentiable_loop.h"

#include <algorithm>
#include <map>
#include <set>

#include "einloom/base/fail.h"
#include "einloom/prim/alias.h"
#include "einloom/prim/contract.h"
#include "einloom/prim/map.h"
#include "einloom/prim/view.h"
#include "einloom/prim/zeros.h"
#include "einloom/transform/gradients.h"
#include "einloom/transform/loop_tracer.h"
#include "einloom/transform/replay.h"

namespace einloom {
namespace {

// What a scan may stack to save time, as a multiple of the carried values that it must stack
// anyway. The gates of a recurrent layer fit. The insides of a Transformer's layer don't, so a scan
// over layers needs no more memory than their inputs.
constexpr double kStackedPerCarried = 4;

template <class Values>
double bytes_of(const GraphData& graph, const Values& values) {
  double bytes = 0;
  for (const ValueId id : values) {
    bytes += static_cast<double>(graph.values[id].shape.size()) * size_of(graph.values[id].dtype);
  }
  return bytes;
}

template <class Values>
bool is_worth_stacking(const GraphData& graph, const prim::LoopBody& body, const Values& values) {
  return bytes_of(graph, values) <= kStackedPerCarried * bytes_of(graph, body.carried);
}

bool is_product(const Node& node) {
  return dynamic_cast<const prim::Contract*>(node.primitive.get()) != nullptr;
}

// Where only a sum reads a product, it is the sum that the gradient needs.
std::vector<ValueId> find_products(const GraphData& graph, const std::vector<int>& nodes) {
  std::map<ValueId, std::vector<int>> users;
  for (const int index : nodes) {
    for (const ValueId operand : graph.nodes[index].operands) users[operand].push_back(index);
  }
  std::set<ValueId> products;
  for (const int index : nodes) {
    if (!is_product(graph.nodes[index])) continue;
    ValueId value = graph.nodes[index].results[0];
    while (users[value].size() == 1) {
      const Node& user = graph.nodes[users[value][0]];
      const auto* map = dynamic_cast<const prim::Map*>(user.primitive.get());
      if (map == nullptr || map->function != ScalarFunction::Add ||
          graph.values[user.results[0]].shape != graph.values[value].shape) {
        break;
      }
      value = user.results[0];
    }
    products.insert(value);
  }
  return {products.begin(), products.end()};
}

// The sum over all steps of `product`, as one product of its stacked operands.
Tensor sum_of_products(const Tensor& product, const Tensor& lhs, const Tensor& rhs) {
  const Shape steps{lhs.shape()[0]};
  const Shape left = lhs.shape() - steps;
  const Shape right = rhs.shape() - Shape{rhs.shape()[0]};
  const Shape named{{merge("scan", left, right).unused_name(steps[0].name), steps[0].size}};
  return prim::contract(prim::rename(lhs, named + left), prim::rename(rhs, named + right),
                        product.shape(), accumulator_type(product.dtype()),
                        product.graph().data().producer(product.id()).signature.accumulator);
}

class BackwardScan {
 public:
  BackwardScan(const prim::Loop& forward, const Backward& backward)
      : body_(forward.body),
        backward_(backward),
        graph_(backward.operands[0].graph()),
        carried_count_(body_.carried.size()),
        first_captured_(carried_count_ + body_.sliced.size()),
        loop_(graph_, forward.trip_count, !forward.reverse) {}

  std::vector<Gradient> run(std::size_t kept_count) && {
    const std::map<std::size_t, Tensor> slopes = slopes_of_step(kept_count);
    const std::set<ValueId> factors = factors_to_stack(slopes);
    const auto is_deferred = [&](std::size_t i, const Tensor& slope) {
      return i >= first_captured_ && !factors.empty() && is_product(producer_of(slope));
    };
    std::vector<Tensor> next;
    next.reserve(backward_.operands.size());
    for (const std::size_t i : carried_) {
      next.push_back(slopes.contains(i) ? slopes.at(i) : zeros_like(backward_.operands[i]));
    }
    std::set<ValueId> entries = factors;
    for (const auto& [i, slope] : slopes) {
      if (i < carried_count_ || is_deferred(i, slope)) continue;
      if (i < first_captured_) {
        entries.insert(slope.id());
        continue;
      }
      const Tensor term = cast(slope, accumulator_type(slope.dtype()));
      next.push_back(loop_.carry(zeros_like(term)) + term);
      carried_.push_back(i);
    }
    std::vector<Tensor> stacked;
    stacked.reserve(entries.size());
    for (const ValueId id : entries) stacked.emplace_back(graph_, id);
    const LoopTracer::Results results = std::move(loop_).finish(next, stacked);
    const auto stack_of = [&](ValueId id) {
      return results.stacked[std::distance(entries.begin(), entries.find(id))];
    };

    std::vector<Gradient> result(backward_.operands.size());
    for (std::size_t k = 0; k < carried_.size(); ++k) result[carried_[k]] = results.last[k];
    for (const auto& [i, slope] : slopes) {
      if (is_deferred(i, slope)) {
        const std::vector<ValueId>& operands = producer_of(slope).operands;
        result[i] = sum_of_products(slope, stack_of(operands[0]), stack_of(operands[1]));
      } else if (i >= carried_count_ && i < first_captured_) {
        result[i] = prim::rename(stack_of(slope.id()), backward_.operands[i].shape());
      }
    }
    return result;
  }

 private:
  const Node& producer_of(const Tensor& x) const { return graph_.data().producer(x.id()); }

  // What stands for each operand within a step.
  std::vector<Tensor> step_inputs() {
    std::vector<Tensor> inputs;
    for (std::size_t i = 0; i < backward_.operands.size(); ++i) {
      const Tensor& whole = i < carried_count_
                                ? backward_.results[backward_.results.size() - carried_count_ + i]
                                : backward_.operands[i];
      // One captured value may depend on another, so each gets a node of its own to stop at.
      inputs.push_back(i < first_captured_ ? loop_.slice(whole) : prim::alias({whole})[0]);
    }
    return inputs;
  }

  // The gradients of one step, by operand.
  std::map<std::size_t, Tensor> slopes_of_step(std::size_t kept_count) {
    const std::vector<Tensor> inputs = step_inputs();
    Substitution substitution;
    for (const auto* ids : {&body_.carried, &body_.sliced, &body_.captured}) {
      for (const ValueId id : *ids) substitution.emplace(id, inputs[substitution.size()]);
    }
    std::vector<ValueId> roots;
    std::vector<Gradient> upstream;
    for (std::size_t i = 0; i < backward_.results.size(); ++i) {
      const Gradient& given = backward_.result_gradients[i];
      if (i < carried_count_ && is_inexact(inputs[i].dtype())) {
        roots.push_back(body_.next[i]);
        upstream.emplace_back(loop_.carry(given ? *given : zeros_like(inputs[i])));
        carried_.push_back(i);
      } else if (given) {
        roots.push_back(body_.stacked[i - carried_count_]);
        upstream.emplace_back(loop_.slice(*given));
      }
    }
    const std::size_t first_kept = body_.stacked.size() - carried_count_ - kept_count;
    for (std::size_t k = 0; k < kept_count; ++k) roots.push_back(body_.stacked[first_kept + k]);
    std::vector<Tensor> outputs = replay(graph_, roots, substitution);
    Substitution kept;
    for (std::size_t k = kept_count; k-- > 0; outputs.pop_back()) {
      kept.emplace(outputs.back().id(),
                   loop_.slice(backward_.results[carried_count_ + first_kept + k]));
    }

    std::vector<Tensor> varying;
    std::vector<std::size_t> wanted;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (i >= carried_count_ && !backward_.wanted[i]) continue;
      varying.push_back(inputs[i]);
      wanted.push_back(i);
    }
    std::vector<Tensor> found;
    std::vector<std::size_t> operands;
    const std::vector<Gradient> all = gradients(outputs, varying, upstream);
    for (std::size_t k = 0; k < all.size(); ++k) {
      if (const Gradient& slope = all[k]) {
        found.push_back(*slope);
        operands.push_back(wanted[k]);
      }
    }
    // The products were repeated only so that gradients could flow through them.
    if (!kept.empty()) found = replay(graph_, ids_of(found), kept);
    std::map<std::size_t, Tensor> slopes;
    for (std::size_t k = 0; k < found.size(); ++k) slopes.emplace(operands[k], found[k]);
    return slopes;
  }

  // The gradient of a weight is a product at each step. One long product after the loop is faster,
  // and where the batch is split, it is summed over the processors only once.
  std::set<ValueId> factors_to_stack(const std::map<std::size_t, Tensor>& slopes) const {
    std::set<ValueId> factors;
    for (const auto& [i, slope] : slopes) {
      const Node& node = producer_of(slope);
      if (i >= first_captured_ && is_product(node))
        factors.insert(node.operands.begin(), node.operands.end());
    }
    return is_worth_stacking(graph_.data(), body_, factors) ? factors : std::set<ValueId>();
  }

  const prim::LoopBody& body_;
  const Backward& backward_;
  Graph graph_;
  std::size_t carried_count_;
  std::size_t first_captured_;
  LoopTracer loop_;
  std::vector<std::size_t> carried_;  // The operands whose gradients the new loop carries.
};

}  // namespace

std::shared_ptr<const prim::Loop> DifferentiableLoop::make(const GraphData& graph,
                                                           prim::LoopBody body,
                                                           const std::vector<int>& nodes,
                                                           std::optional<Index> trip_count,
                                                           bool reverse) {
  std::vector<ValueId> kept;
  if (trip_count) {
    kept = find_products(graph, nodes);
    if (!is_worth_stacking(graph, body, kept)) kept.clear();
    body.stacked.insert(body.stacked.end(), kept.begin(), kept.end());
    body.stacked.insert(body.stacked.end(), body.carried.begin(), body.carried.end());
  }
  return std::make_shared<DifferentiableLoop>(std::move(body), trip_count, reverse, kept.size());
}

std::vector<Gradient> DifferentiableLoop::gradients(const Backward& backward) const {
  if (!trip_count) fail("while_loop has no gradient. Use scan, or stop_gradient.");
  return BackwardScan(*this, backward).run(kept_count_);
}

}  // namespace einloom
