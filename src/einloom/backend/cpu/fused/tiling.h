#pragma once

#include <vector>

#include "einloom/backend/cpu/fused/kernels.h"
#include "einloom/program/fused_loop.h"

namespace einloom::cpu::fused {

/// A loop over tiles.
struct GridLoop {
  int axis;
  Index count;
  Index step;  ///< How far along `axis` one tile is from the next.
};

/// One side of a tile.
struct TileSide {
  int axis = 0;
  Index size = 1;
  Index last_size = 1;  ///< That of the last tile along the axis.
  int grid_loop = -1;   ///< -1 if one tile covers the axis.
  bool reduced = false;
};

/// A loop nest cut into tiles of rows and columns. The tiles that reduce to the same elements form
/// a group, and are consecutive.
struct Tiling {
  /// A row this long repays a tile of its own, in which per-row values are computed only once.
  static constexpr Index kLongRow = 192;

  TileSide rows;
  TileSide columns;
  std::vector<GridLoop> grid;  ///< Outermost first.
  Index groups = 1;
  Index tiles_per_group = 1;

  /// `loop` is simplified, and a tile holds at most `capacity` points, or else `long_rows` long
  /// rows of at most that many.
  Tiling(const FusedLoop& loop, Index capacity, Index long_rows);

  Index points() const { return rows.size * columns.size; }

  /// Zero along a side of size 1.
  TileStrides tile_strides(const Extents& strides) const {
    return {rows.size > 1 ? strides[rows.axis] : 0, columns.size > 1 ? strides[columns.axis] : 0};
  }

  /// Whether each tile's elements are consecutive in memory.
  bool is_dense(TileStrides strides) const {
    return strides.column == 1 &&
           (rows.size == 1 || (strides.row == columns.size && columns.grid_loop < 0));
  }
};

}  // namespace einloom::cpu::fused
