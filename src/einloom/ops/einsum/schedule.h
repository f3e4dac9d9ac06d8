#pragma once

#include "einloom/base/dtype.h"
#include "einloom/ops/einsum/order.h"

namespace einloom {

/// A contraction of more flops would run for years. It is planned without slices, and never run.
inline constexpr double kMaxFlops = 1e19;

/// Steps that are run once for each slice of the labels' ranges.
struct Schedule {
  std::vector<ContractionStep> steps;
  /// By label: its extent in one slice. The last slice along a label may be shorter.
  Extents slice_sizes;
  /// Whether a summed label is sliced. Each slice of the result is then a running total.
  bool keeps_total = false;

  double slice_count = 1;
  std::vector<double> flops_by_step;  ///< Over all slices.
  double flops = 0;
  double largest_intermediate = 0;  ///< In elements.
  double workspace_bytes = 0;       ///< At its peak, beyond the operands and the result.
};

/// The widest type of an accumulator's kind, in which a running total loses nothing that matters.
DType running_total_type(DType accumulator);

/// Slices `steps` until the workspace fits in `memory_limit` bytes or holds only single elements.
Schedule slice_to_fit(const Network& network, std::vector<ContractionStep> steps, DType accumulator,
                      Index memory_limit);

}  // namespace einloom
