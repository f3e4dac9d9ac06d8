#pragma once

// Questions about a mesh and a layout that a model may ask while it builds its graph.

#include <vector>

#include "einloom/shard/layout_rules.h"

namespace einloom {

/// How many ways a dimension is split.
Index tensor_dim_to_mesh_dim_size(const LayoutRules& layout, const Shape& mesh_shape,
                                  const DimensionRef& tensor_dim);
/// The size of its largest part.
Index tensor_dim_to_size_per_split(const LayoutRules& layout, const Shape& mesh_shape,
                                   const Dimension& tensor_dim);

// Processors are numbered in C order.

Extents pnum_to_processor_coordinates(const Shape& mesh_shape, Index pnum);
Index processor_coordinates_to_pnum(const Shape& mesh_shape, const Extents& coord);
/// The number of the group of processors that differ from this one only along `group_dims`.
Index pnum_to_group(const Shape& mesh_shape, const MeshAxes& group_dims, Index pnum);
/// The processors of each such group.
std::vector<Extents> processor_groups(const Shape& mesh_shape, const MeshAxes& group_dims);

}  // namespace einloom
