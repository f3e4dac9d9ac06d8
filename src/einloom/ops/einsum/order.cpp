#include "einloom/ops/einsum/order.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "einloom/base/fail.h"
#include "einloom/ops/einsum/tree.h"

namespace einloom {
namespace {

std::vector<int> first_numbers(std::size_t count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// The inner nodes of a tree, children before parents. The child that needs more memory goes first,
// while the other holds none.
std::vector<int> execution_order(const ContractionTree& tree, const Extents& sizes) {
  const auto parents_first = [&](const auto& last_child_of) {
    std::vector<int> order;
    for (std::vector<int> stack{static_cast<int>(tree.size()) - 1}; !stack.empty();) {
      const TreeNode& node = tree[stack.back()];
      if (!node.is_leaf()) order.push_back(stack.back());
      stack.pop_back();
      if (node.is_leaf()) continue;
      const int last = last_child_of(node);
      stack.insert(stack.end(), {node.left + node.right - last, last});
    }
    std::ranges::reverse(order);
    return order;
  };
  std::vector<double> held(tree.size());
  std::vector<double> peak(tree.size());
  const auto last_child_of = [&](const TreeNode& node) {
    const bool left_first =
        peak[node.left] - held[node.left] >= peak[node.right] - held[node.right];
    return left_first ? node.right : node.left;
  };
  for (const int number : parents_first([](const TreeNode& node) { return node.right; })) {
    const TreeNode& node = tree[number];
    held[number] = 1;
    for (const int label : node.legs) held[number] *= sizes[label];
    const int last = last_child_of(node);
    const int first = node.left + node.right - last;
    peak[number] =
        std::max({peak[first], held[first] + peak[last], held[first] + held[last] + held[number]});
  }
  return parents_first(last_child_of);
}

class StepList {
 public:
  StepList(const Network& network, bool thorough)
      : network_(network), thorough_(thorough), uses_(network.sizes.size()) {
    for (const Labels& labels : network.operands) count_uses(labels, 1);
    count_uses(network.output, 1);
  }

  // Adds the steps that contract these values into one, and returns it.
  int contract(std::vector<int> values) {
    if (values.size() == 1) return add_step(values[0], std::nullopt);
    for (int& value : values) {
      const auto is_private = [&](int label) { return uses_[label] == 1 && is_loop(label); };
      if (std::ranges::any_of(labels(value), is_private)) value = add_step(value, std::nullopt);
    }
    if (values.size() == 2) return add_step(values[0], values[1]);

    const Network part = network_of(values);
    const ContractionTree tree = search_tree(part, thorough_);
    values.resize(tree.size());
    for (const int node : execution_order(tree, part.sizes)) {
      values[node] = add_step(values[tree[node].left], values[tree[node].right]);
    }
    return values.back();
  }

  std::vector<ContractionStep> finish() && {
    if (steps_.empty()) add_step(0, std::nullopt);
    steps_.back().result = network_.output;
    choose_memory_orders(network_, steps_);
    return std::move(steps_);
  }

 private:
  const Labels& labels(int value) const { return labels_of(value, network_, steps_); }
  bool is_loop(int label) const { return network_.sizes[label] > 1; }
  void count_uses(const Labels& labels, int change) {
    for (const int label : labels) uses_[label] += change;
  }

  int add_step(int lhs, std::optional<int> rhs) {
    Labels both = labels(lhs);
    if (rhs) both.insert(both.end(), labels(*rhs).begin(), labels(*rhs).end());
    count_uses(both, -1);
    std::erase_if(both, [&](int label) { return uses_[label] == 0; });
    std::ranges::sort(both);
    both.erase(std::unique(both.begin(), both.end()), both.end());
    count_uses(both, 1);
    steps_.push_back({lhs, rhs, std::move(both)});
    return static_cast<int>(network_.operands.size() + steps_.size()) - 1;
  }

  // The network of these values alone: its output is what the others still need.
  Network network_of(const std::vector<int>& values) const {
    Network part{.sizes = network_.sizes};
    std::vector<int> uses_inside(uses_.size());
    for (const int value : values) {
      Labels& operand = part.operands.emplace_back(labels(value));
      std::erase_if(operand, [&](int label) { return !is_loop(label); });
      for (const int label : operand) ++uses_inside[label];
    }
    for (int label = 0; label < uses_.size(); ++label) {
      if (uses_inside[label] > 0 && uses_inside[label] < uses_[label]) part.output.push_back(label);
    }
    return part;
  }

  const Network& network_;
  bool thorough_;
  std::vector<int> uses_;  // By label: the remaining values that have it, and the output.
  std::vector<ContractionStep> steps_;
};

void follow_path(const Path& path, std::vector<int> remaining, StepList& steps) {
  constexpr int kTaken = -1;
  for (std::size_t entry = 0; entry < path.size(); ++entry) {
    if (path[entry].empty()) fail("einsum: entry {} of the path is empty.", entry);
    std::vector<int> values;
    for (const int position : path[entry]) {
      if (position < 0 || position >= remaining.size()) {
        fail("einsum: entry {} of the path names position {}, but {} values remain.", entry,
             position, remaining.size());
      }
      if (remaining[position] == kTaken) {
        fail("einsum: entry {} of the path names position {} twice.", entry, position);
      }
      values.push_back(std::exchange(remaining[position], kTaken));
    }
    std::erase(remaining, kTaken);
    remaining.push_back(steps.contract(std::move(values)));
  }
  if (remaining.size() > 1) fail("einsum: the path leaves {} values, not one.", remaining.size());
}

}  // namespace

std::vector<ContractionStep> order_contractions(const Network& network,
                                                const OrderOptions& options) {
  if (network.operands.empty()) fail("einsum: there must be at least one operand.");
  StepList steps(network, options.thorough);
  if (options.path) {
    follow_path(*options.path, first_numbers(network.operands.size()), steps);
  } else {
    steps.contract(first_numbers(network.operands.size()));
  }
  return std::move(steps).finish();
}

Path to_path(const Network& network, std::span<const ContractionStep> steps) {
  std::vector<int> remaining = first_numbers(network.operands.size());
  const auto position_of = [&](int value) {
    return static_cast<int>(std::ranges::lower_bound(remaining, value) - remaining.begin());
  };
  Path path;
  for (const ContractionStep& step : steps) {
    std::vector<int> entry{position_of(step.lhs)};
    if (step.rhs) entry.push_back(position_of(*step.rhs));
    std::ranges::sort(entry);
    for (std::size_t i = entry.size(); i-- > 0;) remaining.erase(remaining.begin() + entry[i]);
    remaining.push_back(static_cast<int>(network.operands.size() + path.size()));
    path.push_back(std::move(entry));
  }
  return path;
}

}  // namespace einloom
