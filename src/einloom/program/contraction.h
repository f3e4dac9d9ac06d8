#pragma once

#include <optional>
#include <vector>

#include "einloom/base/dtype.h"
#include "einloom/base/extents.h"

namespace einloom {

/// One loop of a contraction. Strides count elements, and may be zero or negative. A loop whose
/// `out` stride is zero is summed over.
struct ContractionLoop {
  Index extent;
  Index lhs;
  Index rhs;
  Index out;
};

/// out = Σ lhs · rhs over a nest of loops or, without `rhs`, out = Σ lhs: a sum, or with no summed
/// loop a permutation or conversion. Operands are converted to `accumulator` (never a half type),
/// and each finished sum to `out`. Integers wrap; bool uses or and and. An empty sum is zero.
struct Contraction {
  std::vector<ContractionLoop> loops;
  DType lhs;
  std::optional<DType> rhs;
  DType accumulator;
  DType out;
};

/// One of a series of contractions. The values are numbered: the operands, then the intermediates.
struct ChainStep {
  Contraction contraction;
  int lhs;
  std::optional<int> rhs;
  Index result_bytes;  ///< Zero if it writes the series' result.
};

}  // namespace einloom
