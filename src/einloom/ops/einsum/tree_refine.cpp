#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "einloom/ops/einsum/tree.h"

namespace einloom {
namespace {

// A piece below this share of the tree's flops cannot repay its search.
constexpr double kNegligibleShare = 1e-3;
// A smaller gain than this may be rounding.
constexpr double kLeastGain = 1 - 1e-9;

using Set = std::uint32_t;  // Of a piece's leaves.

// Finds the best tree over a few nodes by dynamic programming over their subsets.
//
// Merging the sets A and B loops over the labels that touch A ∪ B, but for those already summed
// inside A or inside B. So with two tables of products, each split is priced in constant time.
class PieceOptimizer {
 public:
  PieceOptimizer(ContractionTree& tree, const Extents& sizes, int most_leaves)
      : tree_(tree), sizes_(sizes), most_leaves_(most_leaves), holders_(sizes.size()) {}

  // Grows a piece down from `root` through the costliest nodes. Returns its flops.
  double select(int root) {
    leaves_ = {root};
    inner_.clear();
    double flops = 0;
    while (leaves_.size() < most_leaves_) {
      int& costliest =
          *std::ranges::max_element(leaves_, {}, [&](int n) { return tree_[n].flops; });
      const TreeNode& node = tree_[costliest];
      if (node.is_leaf()) break;
      flops += node.flops;
      inner_.push_back(std::exchange(costliest, node.left));
      leaves_.push_back(node.right);
    }
    return flops;
  }

  // Rebuilds the selected piece if a cheaper one exists. Returns the flops that it then has.
  double improve(double flops, Index& steps) {
    if (leaves_.size() < 3) return flops;
    const Set all = (Set{1} << leaves_.size()) - 1;
    collect_labels(all);
    fill_tables(all);
    solve(all, flops, steps);
    if (subsets_[all].flops < flops * kLeastGain) {
      flops = subsets_[all].flops;
      std::ranges::reverse(inner_);
      rebuild(all);
    }
    for (const int label : labels_) holders_[label] = 0;
    return flops;
  }

 private:
  struct Subset {
    double flops;     // Of the best tree over the set.
    double unsummed;  // 1 / the product of the labels that are summed inside the set.
  };

  // A label that outlives the piece also gets the bit above all leaves.
  void collect_labels(Set all) {
    labels_.clear();
    for (std::size_t leaf = 0; leaf < leaves_.size(); ++leaf) {
      for (const int label : tree_[leaves_[leaf]].legs) {
        if (holders_[label] == 0) labels_.push_back(label);
        holders_[label] |= Set{1} << leaf;
      }
    }
    for (const int label : tree_[inner_.front()].legs) holders_[label] |= all + 1;
  }

  void fill_tables(Set all) {
    subsets_.assign(all + 1, {0, 1});
    within_.assign(all + 1, 1);
    splits_.resize(all + 1);
    for (const int label : labels_) {
      within_[holders_[label] & all] *= sizes_[label];
      if (holders_[label] <= all) subsets_[holders_[label]].unsummed /= sizes_[label];
    }
    for (Set bit = 1; bit <= all; bit *= 2) {
      for (Set set = bit; set <= all; set = (set + 1) | bit) {
        within_[set] *= within_[set ^ bit];
        subsets_[set].unsummed *= subsets_[set ^ bit].unsummed;
      }
    }
  }

  double merge_flops(Set set, double touched, const Subset& a, const Subset& b) const {
    const double unsummed = a.unsummed * b.unsummed;
    // Every size is at least 2, so the ratio is either 1 or at least 2.
    return step_flops(touched * unsummed, unsummed > 1.5 * subsets_[set].unsummed);
  }

  double touched_by(Set set) const { return within_.back() / within_[(within_.size() - 1) ^ set]; }

  void solve(Set all, double bound, Index& steps) {
    for (Set set = 3; set <= all; ++set) {
      const Set rest = set & (set - 1);
      if (rest == 0) continue;
      const double touched = touched_by(set);
      double best = std::numeric_limits<double>::infinity();
      // A set whose result alone is larger than the bound is in no better tree.
      if (touched * subsets_[set].unsummed < bound) {
        for (Set part = rest; part != 0; part = (part - 1) & rest, ++steps) {
          const Subset& a = subsets_[part];
          const Subset& b = subsets_[set ^ part];
          const double flops = a.flops + b.flops + merge_flops(set, touched, a, b);
          if (flops < best) {
            best = flops;
            splits_[set] = part;
          }
        }
      }
      subsets_[set].flops = best;
    }
    steps += Index{all} * static_cast<Index>(leaves_.size());  // For the tables.
  }

  // Reuses the piece's inner nodes, the root first. The depth is at most its count of leaves.
  int rebuild(Set set) {
    if (std::has_single_bit(set)) return leaves_[std::countr_zero(set)];
    const int number = inner_.back();
    inner_.pop_back();
    const Set part = splits_[set];
    TreeNode& node = tree_[number];
    node.flops = merge_flops(set, touched_by(set), subsets_[part], subsets_[set ^ part]);
    node.legs.clear();
    for (const int label : labels_) {
      if ((holders_[label] & set) != 0 && (holders_[label] & ~set) != 0) node.legs.push_back(label);
    }
    node.left = rebuild(set ^ part);
    node.right = rebuild(part);
    return number;
  }

  ContractionTree& tree_;
  const Extents& sizes_;
  std::size_t most_leaves_;
  std::vector<int> leaves_;
  std::vector<int> inner_;
  Labels labels_;
  std::vector<Set> holders_;  // By label.
  std::vector<Subset> subsets_;
  std::vector<double> within_;  // The product of the labels that no leaf outside a set has.
  std::vector<Set> splits_;
};

}  // namespace

double total_flops(const ContractionTree& tree) {
  double flops = 0;
  for (const TreeNode& node : tree) flops += node.flops;
  return flops;
}

void refine_tree(ContractionTree& tree, const Network& network, int piece_leaves, Index& steps,
                 Index budget) {
  PieceOptimizer optimizer(tree, network.sizes, piece_leaves);
  const int leaves = static_cast<int>(network.operands.size());
  const int root = static_cast<int>(tree.size()) - 1;
  if (leaves <= piece_leaves) {
    optimizer.improve(optimizer.select(root), steps);
    return;
  }

  // A piece that still has the flops of its last search is the same piece.
  std::vector<double> searched_flops(tree.size());
  std::vector<std::pair<double, int>> pieces;
  for (bool improved = true; improved && steps < budget;) {
    improved = false;
    double total = total_flops(tree);
    pieces.clear();
    for (int node = leaves; node <= root; ++node) {
      const TreeNode& top = tree[node];
      const double flops = top.flops + tree[top.left].flops + tree[top.right].flops;
      if (flops >= kNegligibleShare * total) pieces.emplace_back(flops, node);
    }
    steps += leaves;
    std::ranges::sort(pieces, std::greater<>());
    for (const auto& [estimate, node] : pieces) {
      if (steps >= budget) break;
      const double flops = optimizer.select(node);
      if (flops < kNegligibleShare * total || flops == searched_flops[node]) continue;
      searched_flops[node] = optimizer.improve(flops, steps);
      improved |= searched_flops[node] < flops;
      total -= flops - searched_flops[node];
    }
  }
}

}  // namespace einloom
