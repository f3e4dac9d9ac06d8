#pragma once

// The searches for an order. They see a network without labels of size 1, and in which every label
// is in two operands or in the output.

#include <vector>

#include "einloom/ops/einsum/network.h"

namespace einloom {

struct TreeNode {
  int left = -1;  ///< Negative in a leaf.
  int right = -1;
  Labels legs;       ///< The labels that are still needed outside this subtree.
  double flops = 0;  ///< Of this node alone.

  bool is_leaf() const { return left < 0; }
};

/// The network's operands come first, in order, and the root is last.
using ContractionTree = std::vector<TreeNode>;

/// A multiplication at each point of a step's loops, and an addition too if it sums.
constexpr double step_flops(double points, bool sums) { return sums ? 2 * points : points; }

/// Always merges the pair with the least `size of result - weight * (sizes of the two)`. A `seed`
/// other than zero jitters each score. Adds its work to `steps`, in the units of refine_tree.
ContractionTree greedy_tree(const Network& network, double weight, unsigned seed, Index& steps);

/// Replaces costly pieces of `tree`, of up to `piece_leaves` leaves, by optimal ones, until none
/// improves or `steps` reaches `budget`. A step is the pricing of one way to split a set in two.
/// If the whole tree is one piece, the result is optimal.
void refine_tree(ContractionTree& tree, const Network& network, int piece_leaves, Index& steps,
                 Index budget);

double total_flops(const ContractionTree& tree);

/// The best tree that the searches above find within a budget. `thorough` raises the budget.
ContractionTree search_tree(const Network& network, bool thorough);

}  // namespace einloom
