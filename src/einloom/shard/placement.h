#pragma once

#include <vector>

#include "einloom/base/combiner.h"
#include "einloom/base/index_map.h"
#include "einloom/shard/topology.h"

namespace einloom {

/// A range of indices, split over the first mesh axis, each part over the second, and so on.
struct Split {
  Index extent;
  MeshAxes axes;

  Interval part(const Grid& grid, const Extents& coordinates) const;
  bool operator==(const Split&) const = default;
};

/// The part of each split that the processor at `coordinates` has.
Box parts_of(const std::vector<Split>& splits, const Grid& grid, const Extents& coordinates);

/// Each processor's interval of one axis of a tensor: the image of its parts of `splits` under
/// `expr`, within `size`.
struct AxisPlacement {
  Index size;
  IndexExpr expr;
  std::vector<Split> splits;

  Interval part(const Grid& grid, const Extents& coordinates) const;
  MeshAxes mesh_axes() const;
  bool operator==(const AxisPlacement&) const = default;
};

/// The box of a tensor that each processor of a grid has or needs. Along the `partial` mesh axes,
/// the processors' elements have yet to be combined.
struct Placement {
  const Grid* grid;
  std::vector<AxisPlacement> axes;
  MeshAxes partial;
  Combiner combiner = Combiner::Sum;

  Box box(const Extents& coordinates) const;
  /// The mesh axes that the box depends on.
  MeshAxes mesh_axes() const;
  /// This placement once its partial values are combined.
  Placement resolved() const { return {grid, axes}; }
};

/// What each processor touches of a tensor that `map` indexes with split factors.
Placement place(const Grid& grid, const std::vector<Split>& factors, const IndexMap& map,
                const Shape& shape);
/// The placement that the layout rules give.
Placement place_by_rules(const Grid& grid, const Shape& shape);
/// As place_by_rules, and also split over the grid's storage axes, along the longest dimension.
Placement place_in_storage(const Grid& grid, const Shape& shape);
/// Every processor has all of it.
Placement place_whole(const Grid& grid, const Shape& shape);

/// Whether every processor's interval in `have` holds its interval in `need`.
bool covers(const Grid& grid, const AxisPlacement& have, const AxisPlacement& need);
/// The same for whole boxes; it ignores `partial`.
bool covers(const Placement& have, const Placement& need);

/// The sorted union.
MeshAxes unite(MeshAxes a, const MeshAxes& b);
bool overlap(const MeshAxes& a, const MeshAxes& b);

}  // namespace einloom
