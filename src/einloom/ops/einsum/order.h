#pragma once

#include <optional>
#include <span>
#include <vector>

#include "einloom/ops/einsum/network.h"

namespace einloom {

/// An order as NumPy and opt_einsum write it. Each entry lists positions in the list of values that
/// remain; those values are removed, and their contraction is appended.
using Path = std::vector<std::vector<int>>;

struct OrderOptions {
  /// Search a thousand times longer.
  bool thorough = false;
  /// Follow this order. Only an entry of more than two values is searched.
  std::optional<Path> path;
};

/// The cheapest order found within a fixed budget of search steps: always the same for the same
/// network, and never empty. Throws ValueError for a path that doesn't reduce the operands to one
/// value.
std::vector<ContractionStep> order_contractions(const Network& network,
                                                const OrderOptions& options);

Path to_path(const Network& network, std::span<const ContractionStep> steps);

/// The labels of an operand or of a step's result.
inline const Labels& labels_of(int value, const Network& network,
                               std::span<const ContractionStep> steps) {
  const int operands = static_cast<int>(network.operands.size());
  return value < operands ? network.operands[value] : steps[value - operands].result;
}

/// Reorders the labels of every intermediate, from the output down, to suit the step that writes it
/// and the step that reads it. Takes each operand's labels to be in memory order.
void choose_memory_orders(const Network& network, std::span<ContractionStep> steps);

}  // namespace einloom
