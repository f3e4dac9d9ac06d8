#pragma once

#include <optional>
#include <vector>

#include "einloom/base/extents.h"

namespace einloom {

/// Labels are numbered from 0.
using Labels = std::vector<int>;

/// An einsum with its ellipses and broadcasts resolved. No label repeats within one list.
struct Network {
  Extents sizes;  ///< By label.
  std::vector<Labels> operands;
  Labels output;
};

/// Combines one or two values into a new one. Values are numbered: first the network's operands,
/// then each step's result.
struct ContractionStep {
  int lhs;
  std::optional<int> rhs;
  Labels result;  ///< In memory order, slowest first. The last step's is the network's output.
};

}  // namespace einloom
