#pragma once

#include "einloom/backend/cuda/plan/kernel_writer.h"
#include "einloom/base/function_ref.h"

namespace einloom::cuda {

/// The box of a nest of loops that one block works on at a time. Its threads read or write each
/// operand's part in that operand's own order, and exchange elements through shared memory.
struct Tile {
  /// As large as `fits` allows, and shaped so that every operand has long runs in it.
  static Tile grow(const Extents& extents, const std::vector<const Extents*>& strides,
                   FunctionRef<bool(const Extents& sizes)> fits);

  /// How many consecutive elements of an operand it has.
  Index run_length(const Extents& strides) const;
  /// How many tiles there are along each loop.
  Extents counts() const;
  /// Strides in shared memory that are odd, so that a warp finds its own banks in any order.
  Extents padded_strides(const Loops& loops) const;
  Index span(const Extents& strides) const;

  /// Declares where tile number `index` of `loops` starts.
  void write_origin(KernelWriter& writer, std::string_view index, const Loops& loops) const;
  /// Has the threads share the points of `loops`, and prints `body` for one. There, `is_inside`
  /// says whether the point lies within the nest.
  void write_sweep(KernelWriter& writer, const Loops& loops, int threads,
                   FunctionRef<void()> body) const;
  // For the body: the offsets of its point from the tile's start, and from the nest's.
  std::string local_offset(const Extents& strides) const;
  std::string global_offset(KernelWriter& writer, const Extents& strides) const;

  Extents extents;
  Extents sizes;
};

}  // namespace einloom::cuda
