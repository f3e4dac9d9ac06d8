#include "einloom/backend/cpu/fused/tiling.h"

#include <algorithm>
#include <cstdlib>

#include "einloom/backend/cpu/fused/simplify.h"

namespace einloom::cpu::fused {
namespace {

/// The columns of a transposing tile: few enough that a line of each stays in L1, even when their
/// stride is a power of two.
constexpr Index kTransposedColumns = 64;
/// Cuts at multiples of this leave whole vectors, even of bytes.
constexpr Index kCutStep = 64;

/// The axis along which a large operand is contiguous, if that isn't the innermost; or else -1.
int transposed_axis(const FusedLoop& loop) {
  const std::vector<Footprint> footprints = footprints_of(loop);
  for (const auto& [strides, bytes] : footprints) {
    // Narrower types of the same shape still count.
    if (bytes * 16 < footprints.front().bytes || std::abs(strides->back()) <= 1) continue;
    const auto unit = std::ranges::find_if(*strides, [](Index s) { return std::abs(s) == 1; });
    if (unit != strides->end()) return static_cast<int>(unit - strides->begin());
  }
  return -1;
}

/// The innermost axis that makes a fair tile together with the columns, or else the longest.
int row_axis(const Extents& extents) {
  int longest = static_cast<int>(extents.size()) - 2;
  for (int axis = longest; axis >= 0; --axis) {
    if (extents[axis] * extents.back() >= Tiling::kLongRow) return axis;
    if (extents[axis] > extents[longest]) longest = axis;
  }
  return longest;
}

/// Cuts `extent` into nearly equal parts of at most `limit`.
TileSide cut(int axis, Index extent, Index limit) {
  Index size = extent;
  if (extent > limit) {
    const Index step =
        limit >= kCutStep ? kCutStep : (limit >= kUniformCopies ? kUniformCopies : 1);
    size = round_up(divide_up(extent, divide_up(extent, limit - limit % step)), step);
  }
  return {.axis = axis, .size = size, .last_size = (extent - 1) % size + 1};
}

}  // namespace

Tiling::Tiling(const FusedLoop& loop, Index capacity, Index long_rows) {
  const Extents& extents = loop.extents;
  const int last = static_cast<int>(extents.size()) - 1;
  if (const int axis = transposed_axis(loop); axis >= 0) {
    columns = cut(last, extents[last], std::max(kTransposedColumns, capacity / extents[axis]));
    rows = cut(axis, extents[axis], capacity / columns.size);
  } else {
    const int row = row_axis(extents);
    columns = cut(last, extents[last], capacity);
    rows = cut(row, extents[row], extents[last] >= kLongRow ? long_rows : capacity / columns.size);
  }

  const auto reduction = std::ranges::find_if(
      loop.outputs, [](const LoopOutput& output) { return output.combiner.has_value(); });
  for (const bool reduced : {false, true}) {
    for (int axis = 0; axis <= last; ++axis) {
      if (reduced != (reduction != loop.outputs.end() && reduction->strides[axis] == 0)) continue;
      TileSide outer;
      TileSide& side = axis == rows.axis ? rows : (axis == columns.axis ? columns : outer);
      side.reduced = reduced;
      const Index count = divide_up(extents[axis], side.size);
      if (count == 1) continue;
      side.grid_loop = static_cast<int>(grid.size());
      grid.push_back({axis, count, side.size});
      (reduced ? tiles_per_group : groups) *= count;
    }
  }
}

}  // namespace einloom::cpu::fused
