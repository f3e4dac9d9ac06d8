#include <algorithm>
#include <array>

#include "einloom/ops/einsum/tree.h"

namespace einloom {
namespace {

struct Effort {
  int optimal_leaves;  // The optimal search takes 3^leaves / 2 steps.
  int piece_leaves;
  Index steps_per_operand;
  // The kernels do about 100 flops in the time of a step, and a search should not outlast its use.
  double steps_per_flop;
};
// A step takes 1 to 2 ns, so these are some 10 µs and 10 ms per operand.
constexpr Effort kUsual{10, 8, 5'000, 0.01};
constexpr Effort kThorough{16, 12, 5'000'000, 10};
// A thorough search of a vast network still ends within some ten seconds.
constexpr Index kMostSteps = 5'000'000'000;

// Small pieces remove a greedy tree's worst mistakes for little, so that trees can be compared.
constexpr int kFirstPieceLeaves = 5;

// Each weight favours another style: small results, or absorbing large operands early.
constexpr std::array kWeights{1.0, 0.25, 4.0, 0.0, 2.0, 0.5, 16.0, 8.0};

}  // namespace

ContractionTree search_tree(const Network& network, bool thorough) {
  const Effort effort = thorough ? kThorough : kUsual;
  const int leaves = static_cast<int>(network.operands.size());
  Index steps = 0;
  ContractionTree best = greedy_tree(network, kWeights[0], 0, steps);
  if (leaves <= effort.optimal_leaves) {
    refine_tree(best, network, leaves, steps, 0);
    return best;
  }

  const auto budget = [&] {
    const auto most = static_cast<double>(std::min(effort.steps_per_operand * leaves, kMostSteps));
    return static_cast<Index>(std::min(most, total_flops(best) * effort.steps_per_flop));
  };
  refine_tree(best, network, kFirstPieceLeaves, steps, effort.steps_per_operand * leaves);
  for (unsigned trial = 1; steps < budget() / 2; ++trial) {
    const unsigned seed = trial < kWeights.size() ? 0 : 2 * trial + 1;
    ContractionTree tree = greedy_tree(network, kWeights[trial % kWeights.size()], seed, steps);
    refine_tree(tree, network, kFirstPieceLeaves, steps, budget());
    if (total_flops(tree) < total_flops(best)) best = std::move(tree);
  }
  for (int piece = kFirstPieceLeaves + 1; piece <= effort.piece_leaves; ++piece) {
    refine_tree(best, network, piece, steps, budget());
  }
  return best;
}

}  // namespace einloom
