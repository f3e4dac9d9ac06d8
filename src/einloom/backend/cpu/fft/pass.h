#pragma once

#include <utility>
#include <vector>

#include "einloom/backend/cpu/fftw.h"
#include "einloom/program/program.h"

namespace einloom::cpu::fft {

/// Where a tensor is likely to be.
enum class Distance : std::uint8_t {
  Scratch,  ///< In the second cache, with strides that suit it. It may be overwritten.
  Near,
  Far,  ///< Beyond the second cache.
  Uncached,
};

/// The lines that a pass reads, or those that it writes.
struct Side {
  DType dtype;
  Index length;
  LineStrides strides;
  Distance distance;
};

/// Strides count elements.
struct LineLoop {
  Index extent;
  Index in;
  Index out;

  bool operator==(const LineLoop&) const = default;
};

/// The transforms of all the lines along one axis. `loops` take the place of the sides' strides
/// between lines.
struct Pass {
  const prim::Fft* fft;
  double scale;
  Side in;
  Side out;
  std::vector<LineLoop> loops;
};

Pass pass_of(const prim::Fft& fft, const Extents& extents, const StridedAccess& in,
             const StridedAccess& out);

Index point_count(const std::vector<LineLoop>& loops);

/// An odd number of cache lines, so that rows this far apart don't compete for one cache set.
Index odd_pitch(Index count, DType dtype);

/// The offsets, in elements, of a point of `loops`, the first of which is the fastest.
std::pair<Index, Index> locate(const std::vector<LineLoop>& loops, Index point);

}  // namespace einloom::cpu::fft
