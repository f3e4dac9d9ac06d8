#pragma once

// The adjoint of sliding windows, computed so that each entry of the result is written once.
//
// A phase is the entries whose index leaves the same remainder when divided by the stride. Only
// every few taps reach them, and with those taps reversed they are windows of stride 1.

#include "einloom/base/function_ref.h"
#include "einloom/ops/windows.h"

namespace einloom {

struct Phase {
  Extents remainders;         ///< By slide.
  Shape shape;                ///< Of its entries.
  std::vector<Slide> slides;  ///< Over the results of the original slides.
  IndexMap to_taps;           ///< From these slides' taps to the original ones.
};

/// A phase's entries, from its windows of each of some tensors.
using PhaseFunction = FunctionRef<Tensor(const Phase&, const std::vector<Tensor>& windows)>;

/// A tensor of `shape` and `dtype`, which is zero where no window reaches. Each of `ys` has one
/// entry per window of `slides`, and is padded with zeros.
Tensor spread_by_phases(const std::vector<Tensor>& ys, const std::vector<Slide>& slides,
                        const Shape& shape, DType dtype, PhaseFunction entries_of);

}  // namespace einloom
