#include "einloom/shard/topology.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "einloom/base/fail.h"

namespace einloom {
namespace {

Grid row_of_all(const Grid& shared, const std::map<std::string, Grid>& grids, int rank_count) {
  int last = std::max(rank_count - 1, std::ranges::max(shared.processors()));
  for (const auto& [name, grid] : grids) last = std::max(last, std::ranges::max(grid.processors()));
  return Grid({.mesh_shape = {{"processors", last + 1}}});
}

}  // namespace

Grid::Grid(MeshOptions options) : options_(std::move(options)) {
  const Index count = shape().size();
  if (count < 1 || count > kMaxProcessors) {
    fail("mesh shape {} has {} processors, but a mesh has from 1 to {}", to_string(shape()), count,
         kMaxProcessors);
  }
  if (layout().is_auto()) fail(R"(the layout "auto" is for a Runtime's shared mesh only)");
  for (const auto& [dimension, mesh_dimension] : layout().rules()) {
    if (shape().contains(mesh_dimension)) continue;
    fail(
        "the layout splits \"{0}\" over \"{1}\", but the mesh shape {2} has no such dimension.\n"
        "Correct the name, or add \"{1}:1\" to the mesh shape.",
        dimension, mesh_dimension, to_string(shape()));
  }
  for (const std::string& name : options_.split_variables_over) {
    if (!shape().contains(name)) {
      fail(R"(split_variables_over has "{}", but the mesh shape {} has no such dimension)", name,
           to_string(shape()));
    }
    storage_axes_.push_back(shape().axis_of(name));
  }
  std::vector<int>& listed = options_.processors;
  if (listed.empty()) {
    listed.resize(count);
    std::iota(listed.begin(), listed.end(), 0);
    return;
  }
  const std::set<int> distinct(listed.begin(), listed.end());
  if (std::ssize(listed) != count || std::ssize(distinct) != count || *distinct.begin() < 0 ||
      *distinct.rbegin() >= kMaxProcessors) {
    fail("mesh shape {} needs {} different processors, numbered from 0 to {}", to_string(shape()),
         count, kMaxProcessors - 1);
  }
}

Extents Grid::coordinates(int position) const {
  Extents result(shape().ndims());
  for (int axis = shape().ndims(); axis-- > 0; position /= static_cast<int>(shape()[axis].size)) {
    result[axis] = position % shape()[axis].size;
  }
  return result;
}

int Grid::position(const Extents& coordinates) const {
  Index result = 0;
  for (int axis = 0; axis < shape().ndims(); ++axis) {
    result = result * shape()[axis].size + coordinates[axis];
  }
  return static_cast<int>(result);
}

MeshAxes Grid::axes_of(const std::string& dimension) const {
  if (size() == 1) return {};
  MeshAxes axes = layout().tensor_dimension_to_mesh_axes(dimension, shape());
  std::erase_if(axes, [&](int axis) { return shape()[axis].size == 1; });
  return axes;
}

Index Grid::count(const MeshAxes& axes) const {
  Index product = 1;
  for (const int axis : axes) product *= shape()[axis].size;
  return product;
}

bool Grid::advance(Extents& coordinates, const MeshAxes& axes) const {
  for (const int axis : axes | std::views::reverse) {
    if (++coordinates[axis] < shape()[axis].size) return true;
    coordinates[axis] = 0;
  }
  return false;
}

Topology::Topology(MeshOptions shared, const std::map<std::string, MeshOptions>& meshes, int rank,
                   int rank_count)
    : shared_(std::move(shared)),
      grids_(meshes.begin(), meshes.end()),
      world_(row_of_all(shared_, grids_, rank_count)),
      rank_(rank),
      rank_count_(rank_count) {}

const Grid& Topology::grid_of(const std::string& mesh) const {
  const auto found = grids_.find(mesh);
  return found == grids_.end() ? shared_ : found->second;
}

Interval Topology::processors_of(int rank) const {
  return split_interval({0, world_.size()}, rank_count_, rank);
}

int Topology::rank_of(int processor) const {
  const int share = world_.size() / rank_count_;
  const int larger_ranks = world_.size() % rank_count_;
  if (processor < larger_ranks * (share + 1)) return processor / (share + 1);
  return (processor - larger_ranks) / share;
}

}  // namespace einloom
