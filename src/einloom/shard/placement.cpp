#include "einloom/shard/placement.h"

#include <algorithm>

namespace einloom {

Interval Split::part(const Grid& grid, const Extents& coordinates) const {
  Interval interval{0, extent};
  for (const int axis : axes) {
    interval = split_interval(interval, grid.shape()[axis].size, coordinates[axis]);
  }
  return interval;
}

Box parts_of(const std::vector<Split>& splits, const Grid& grid, const Extents& coordinates) {
  Box box;
  box.reserve(splits.size());
  for (const Split& split : splits) box.push_back(split.part(grid, coordinates));
  return box;
}

Interval AxisPlacement::part(const Grid& grid, const Extents& coordinates) const {
  return intersect(image(expr, parts_of(splits, grid, coordinates)), {0, size});
}

MeshAxes AxisPlacement::mesh_axes() const {
  MeshAxes all;
  for (const Split& split : splits) all = unite(std::move(all), split.axes);
  return all;
}

Box Placement::box(const Extents& coordinates) const {
  Box result;
  result.reserve(axes.size());
  for (const AxisPlacement& axis : axes) result.push_back(axis.part(*grid, coordinates));
  return result;
}

MeshAxes Placement::mesh_axes() const {
  MeshAxes all;
  for (const AxisPlacement& axis : axes) all = unite(std::move(all), axis.mesh_axes());
  return all;
}

Placement place(const Grid& grid, const std::vector<Split>& factors, const IndexMap& map,
                const Shape& shape) {
  Placement placement{&grid};
  placement.axes.reserve(shape.ndims());
  for (int axis = 0; axis < shape.ndims(); ++axis) {
    AxisPlacement& own = placement.axes.emplace_back(shape[axis].size, map[axis]);
    for (Term& term : own.expr.terms) {
      own.splits.push_back(factors[term.loop]);
      term.loop = static_cast<int>(own.splits.size()) - 1;
    }
  }
  return placement;
}

Placement place_by_rules(const Grid& grid, const Shape& shape) {
  std::vector<Split> splits;
  MeshAxes taken;
  for (const auto& [name, size] : shape) {
    MeshAxes axes = grid.axes_of(name);
    if (overlap(axes, taken)) axes.clear();  // Only internal values get this far with a clash.
    taken = unite(std::move(taken), axes);
    splits.push_back({size, std::move(axes)});
  }
  return place(grid, splits, identity_map(shape.ndims()), shape);
}

Placement place_in_storage(const Grid& grid, const Shape& shape) {
  Placement placement = place_by_rules(grid, shape);
  const auto length = [&](const AxisPlacement& axis) {
    return axis.size / grid.count(axis.splits[0].axes);
  };
  for (const int mesh_axis : grid.storage_axes()) {
    if (shape.ndims() == 0 || grid.count({mesh_axis}) == 1 ||
        overlap(placement.mesh_axes(), {mesh_axis}))
      continue;
    std::ranges::max_element(placement.axes, {}, length)->splits[0].axes.push_back(mesh_axis);
  }
  return placement;
}

Placement place_whole(const Grid& grid, const Shape& shape) {
  std::vector<Split> splits;
  for (const Dimension& dim : shape) splits.push_back({dim.size});
  return place(grid, splits, identity_map(shape.ndims()), shape);
}

bool covers(const Grid& grid, const AxisPlacement& have, const AxisPlacement& need) {
  if (have == need) return true;
  Extents coordinates(grid.shape().ndims());
  if (have.part(grid, coordinates).size() == have.size && have.mesh_axes().empty()) return true;
  const MeshAxes axes = unite(have.mesh_axes(), need.mesh_axes());
  do {
    if (!have.part(grid, coordinates).contains(need.part(grid, coordinates))) return false;
  } while (grid.advance(coordinates, axes));
  return true;
}

bool covers(const Placement& have, const Placement& need) {
  return have.grid == need.grid &&
         std::ranges::equal(have.axes, need.axes, [&](const auto& own, const auto& wanted) {
           return covers(*have.grid, own, wanted);
         });
}

MeshAxes unite(MeshAxes a, const MeshAxes& b) {
  a.insert(a.end(), b.begin(), b.end());
  std::ranges::sort(a);
  a.erase(std::unique(a.begin(), a.end()), a.end());
  return a;
}

bool overlap(const MeshAxes& a, const MeshAxes& b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

}  // namespace einloom
