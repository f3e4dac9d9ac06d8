#include "einloom/shard/mesh_queries.h"

#include <algorithm>

#include "einloom/base/fail.h"
#include "einloom/shard/topology.h"

namespace einloom {

Index tensor_dim_to_mesh_dim_size(const LayoutRules& layout, const Shape& mesh_shape,
                                  const DimensionRef& tensor_dim) {
  const Grid grid({mesh_shape, layout});
  return grid.count(grid.axes_of(tensor_dim.name));
}

Index tensor_dim_to_size_per_split(const LayoutRules& layout, const Shape& mesh_shape,
                                   const Dimension& tensor_dim) {
  const Index parts = tensor_dim_to_mesh_dim_size(layout, mesh_shape, tensor_dim);
  return split_interval({0, tensor_dim.size}, parts, 0).size();
}

Extents pnum_to_processor_coordinates(const Shape& mesh_shape, Index pnum) {
  if (pnum < 0 || pnum >= mesh_shape.size()) {
    fail("mesh {} has no processor {}", to_string(mesh_shape), pnum);
  }
  Extents coordinates = row_major_strides(mesh_shape.to_integer_list());
  for (int axis = 0; axis < mesh_shape.ndims(); ++axis) {
    coordinates[axis] = pnum / coordinates[axis] % mesh_shape[axis].size;
  }
  return coordinates;
}

Index processor_coordinates_to_pnum(const Shape& mesh_shape, const Extents& coord) {
  const auto is_within = [](Index coordinate, const Dimension& dim) {
    return coordinate >= 0 && coordinate < dim.size;
  };
  if (!std::ranges::equal(coord, mesh_shape.dims(), is_within)) {
    fail("mesh {} has no processor at {}", to_string(mesh_shape), to_string(coord));
  }
  return Grid({mesh_shape}).position(coord);
}

Index pnum_to_group(const Shape& mesh_shape, const MeshAxes& group_dims, Index pnum) {
  for (const int axis : group_dims) {
    if (axis < 0 || axis >= mesh_shape.ndims()) {
      fail("mesh {} has no axis {}", to_string(mesh_shape), axis);
    }
  }
  const Extents coordinates = pnum_to_processor_coordinates(mesh_shape, pnum);
  Index group = 0;
  for (int axis = 0; axis < mesh_shape.ndims(); ++axis) {
    if (std::ranges::count(group_dims, axis) > 0) continue;
    group = group * mesh_shape[axis].size + coordinates[axis];
  }
  return group;
}

std::vector<Extents> processor_groups(const Shape& mesh_shape, const MeshAxes& group_dims) {
  const int count = Grid({mesh_shape}).size();
  std::vector<Extents> groups(pnum_to_group(mesh_shape, group_dims, count - 1) + 1);
  for (Index pnum = 0; pnum < count; ++pnum) {
    groups[pnum_to_group(mesh_shape, group_dims, pnum)].push_back(pnum);
  }
  return groups;
}

}  // namespace einloom
