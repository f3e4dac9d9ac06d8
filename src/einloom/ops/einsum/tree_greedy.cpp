#include <algorithm>
#include <queue>
#include <tuple>
#include <utility>

#include "einloom/ops/einsum/tree.h"

namespace einloom {
namespace {

// A label on every operand would make every pair a candidate. A few partners per label are enough,
// and keep the search near linear.
constexpr std::size_t kPartnersPerLabel = 8;
// Sizes saturate here, so that a hopeless network's scores still compare.
constexpr double kLargestSize = 1e150;
// What pricing a candidate and making a node cost, measured in refine_tree's steps.
constexpr Index kStepsPerCandidate = 30;
constexpr Index kStepsPerNode = 100;

class GreedySearch {
 public:
  GreedySearch(const Network& network, double weight, unsigned seed, Index& steps)
      : sizes_(network.sizes),
        weight_(weight),
        random_state_(seed),
        steps_(steps),
        holders_(sizes_.size()),
        in_output_(sizes_.size()),
        marked_by_(sizes_.size(), -1) {
    for (const int label : network.output) in_output_[label] = true;
    tree_.reserve(2 * network.operands.size());
    for (const Labels& labels : network.operands) add_node({.legs = labels});
    for (int node = 0; node < tree_.size(); ++node) propose_partners(node);
  }

  ContractionTree run() && {
    while (!candidates_.empty()) {
      const auto [score, a, b] = candidates_.top();
      candidates_.pop();
      if (!states_[a].merged && !states_[b].merged) propose_partners(merge(a, b));
    }
    // What remains shares no label: the smallest outer products come first.
    for (int node = 0; node < tree_.size(); ++node) {
      if (!states_[node].merged) candidates_.emplace(states_[node].size, node, node);
    }
    while (candidates_.size() > 1) {
      const int a = std::get<1>(candidates_.top());
      candidates_.pop();
      const int node = merge(a, std::get<1>(candidates_.top()));
      candidates_.pop();
      candidates_.emplace(states_[node].size, node, node);
    }
    return std::move(tree_);
  }

 private:
  struct State {
    double size;
    bool merged = false;
    int proposed_to = -1;
  };
  using Candidate = std::tuple<double, int, int>;

  int add_node(TreeNode node) {
    const int number = static_cast<int>(tree_.size());
    double size = 1;
    for (const int label : node.legs) {
      holders_[label].push_back(number);
      size = std::min(size * sizes_[label], kLargestSize);
    }
    states_.push_back({size});
    tree_.push_back(std::move(node));
    steps_ += kStepsPerNode;
    return number;
  }

  void mark_legs(int node) {
    for (const int label : tree_[node].legs) marked_by_[label] = node;
  }

  bool ends_with_pair(int label) const { return holders_[label].size() == 2 && !in_output_[label]; }

  // Proposes `node` to its latest partners among the nodes before it.
  void propose_partners(int node) {
    mark_legs(node);
    for (const int label : tree_[node].legs) {
      const std::vector<int>& holders = holders_[label];
      const std::size_t end = std::ranges::lower_bound(holders, node) - holders.begin();
      for (std::size_t i = end - std::min(end, kPartnersPerLabel); i < end; ++i) {
        if (std::exchange(states_[holders[i]].proposed_to, node) != node) propose(holders[i], node);
      }
    }
  }

  // From 1 to 16. A multiplicative generator: a state of zero stays zero, and so always gives 1.
  double jitter() {
    random_state_ *= 2891336453U;
    const double factor = 1 + random_state_ * 0x1p-32;
    return factor * factor * factor * factor;
  }

  void propose(int partner, int marked) {
    double size = states_[marked].size;
    for (const int label : tree_[partner].legs) {
      if (marked_by_[label] != marked) {
        size *= sizes_[label];
      } else if (ends_with_pair(label)) {
        size /= sizes_[label];
      }
    }
    const double freed = states_[partner].size + states_[marked].size;
    candidates_.emplace((size - weight_ * freed) * jitter(), partner, marked);
    steps_ += kStepsPerCandidate;
  }

  int merge(int a, int b) {
    TreeNode node{.left = a, .right = b};
    node.legs.reserve(tree_[a].legs.size() + tree_[b].legs.size());
    mark_legs(a);
    double points = states_[a].size;
    for (const int label : tree_[b].legs) {
      std::erase(holders_[label], b);
      if (marked_by_[label] == a) continue;
      node.legs.push_back(label);
      points *= sizes_[label];
    }
    bool sums = false;
    for (const int label : tree_[a].legs) {
      std::erase(holders_[label], a);
      const bool ends = holders_[label].empty() && !in_output_[label];
      if (!ends) node.legs.push_back(label);
      sums |= ends;
    }
    node.flops = step_flops(points, sums);
    states_[a].merged = states_[b].merged = true;
    return add_node(std::move(node));
  }

  const Extents& sizes_;
  double weight_;
  std::uint32_t random_state_;
  Index& steps_;
  ContractionTree tree_;
  std::vector<State> states_;
  std::vector<std::vector<int>> holders_;  // By label: the unmerged nodes that have it, in order.
  std::vector<bool> in_output_;
  std::vector<int> marked_by_;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates_;
};

}  // namespace

ContractionTree greedy_tree(const Network& network, double weight, unsigned seed, Index& steps) {
  return GreedySearch(network, weight, seed, steps).run();
}

}  // namespace einloom
