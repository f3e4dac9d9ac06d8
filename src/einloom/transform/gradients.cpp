#include "einloom/transform/gradients.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "einloom/base/fail.h"
#include "einloom/ir/graph_data.h"
#include "einloom/prim/input.h"
#include "einloom/prim/map.h"
#include "einloom/prim/reduce.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

Tensor conform(const Tensor& gradient, const Tensor& x) {
  const Shape shared = x.shape() - (x.shape() - gradient.shape());
  return prim::broadcast(cast(prim::reduce(gradient, shared), x.dtype()), x.shape());
}

class Backpropagation {
 public:
  Backpropagation(const std::vector<Tensor>& ys, const std::vector<Tensor>& xs)
      : graph_(ys[0].graph()) {
    std::vector<ValueId> roots;
    roots.reserve(ys.size());
    for (const Tensor& y : ys) roots.push_back(y.id());
    for (const Tensor& x : xs) mark_varying(x.id());
    const ValueId first = xs.empty() ? 0 : std::ranges::min(xs, {}, &Tensor::id).id();
    for (const int index :
         graph_.data().live_nodes(roots, [&](ValueId id) { return id < first; })) {
      const Node& node = graph_.data().nodes[index];
      if (node.primitive->blocks_gradient() ||
          std::ranges::none_of(node.operands, [&](ValueId id) { return varying_.contains(id); })) {
        continue;
      }
      path_.push_back(index);
      for (const ValueId result : node.results) mark_varying(result);
    }
  }

  void add(const Tensor& x, const Tensor& gradient) {
    if (!varying_.contains(x.id())) return;
    const Tensor term = conform(gradient, x);
    const auto [sum, is_first] = sums_.try_emplace(x.id(), term);
    if (!is_first) sum->second = sum->second + term;
  }

  void run() {
    for (const int index : path_ | std::views::reverse) visit(graph_.data().nodes[index]);
  }

  Gradient gradient_of(ValueId value) const {
    const auto found = sums_.find(value);
    return found == sums_.end() ? Gradient() : found->second;
  }

 private:
  void mark_varying(ValueId value) {
    if (is_inexact(graph_.data().values[value].dtype)) varying_.insert(value);
  }

  void visit(const Node& node) {
    if (std::ranges::none_of(node.results, [&](ValueId id) { return sums_.contains(id); })) return;
    Backward backward{node.signature};
    for (const ValueId id : node.results) {
      backward.results.emplace_back(graph_, id);
      backward.result_gradients.push_back(gradient_of(id));
    }
    for (const ValueId id : node.operands) {
      backward.operands.emplace_back(graph_, id);
      backward.wanted.push_back(varying_.contains(id));
    }
    const std::vector<Gradient> terms = node.primitive->gradients(backward);
    for (std::size_t i = 0; i < terms.size(); ++i) {
      if (const Gradient& term = terms[i]) add(backward.operands[i], *term);
    }
  }

  Graph graph_;
  std::unordered_set<ValueId> varying_;
  std::vector<int> path_;
  std::unordered_map<ValueId, Tensor> sums_;
};

}  // namespace

std::vector<Gradient> gradients(const std::vector<Tensor>& ys, const std::vector<Tensor>& xs,
                                const std::vector<Gradient>& grad_ys) {
  if (!grad_ys.empty() && grad_ys.size() != ys.size()) {
    fail("gradients: there are {} ys but {} grad_ys", ys.size(), grad_ys.size());
  }
  if (ys.empty()) return std::vector<Gradient>(xs.size());
  const Graph& graph = ys[0].graph();
  for (const Tensor& y : ys) expect_graph("gradients", y, graph);
  for (const Tensor& x : xs) expect_graph("gradients", x, graph);

  const InternalScope scope(graph);
  Backpropagation backpropagation(ys, xs);
  for (std::size_t i = 0; i < ys.size(); ++i) {
    const Tensor& y = ys[i];
    const Gradient given = grad_ys.empty() ? Gradient() : grad_ys[i];
    if (given) {
      expect_graph("gradients", *given, graph);
      expect_within("gradients", given->shape(), y.shape());
    }
    backpropagation.add(y, given ? *given : prim::scalar(y.mesh(), 1, y.dtype()));
  }
  backpropagation.run();

  std::vector<Gradient> result;
  result.reserve(xs.size());
  for (const Tensor& x : xs) result.push_back(backpropagation.gradient_of(x.id()));
  return result;
}

}  // namespace einloom
