#include "einloom/shard/exchange.h"

#include <algorithm>
#include <array>

namespace einloom {
namespace {

// Whether each element lies in exactly one of the boxes, wherever along the partial axes.
bool tiles_the_tensor(const Placement& placement) {
  MeshAxes taken = placement.partial;
  for (const auto& [size, expr, splits] : placement.axes) {
    if (expr != IndexExpr::of(0) || splits[0].extent != size || overlap(taken, splits[0].axes))
      return false;
    taken = unite(std::move(taken), splits[0].axes);
  }
  return true;
}

}  // namespace

std::string_view name_of(Collective collective) {
  constexpr std::array kNames{"copy",       "all-reduce", "reduce-scatter", "all-gather",
                              "all-to-all", "exchange",   "transfer"};
  return kNames[static_cast<int>(collective)];
}

Exchange::Exchange(const Placement& have, const Placement& need)
    : have_(have), need_(need), moving_(have.partial) {
  for (std::size_t axis = 0; axis < have.axes.size(); ++axis) {
    if (have.grid == need.grid && covers(*have.grid, have.axes[axis], need.axes[axis])) continue;
    moving_ = unite(std::move(moving_), have.axes[axis].mesh_axes());
  }
}

Collective Exchange::collective() const {
  if (have_.grid != need_.grid) return Collective::BetweenMeshes;
  if (moving_.empty()) return Collective::None;
  const bool stays_split = overlap(moving_, need_.mesh_axes());
  if (!have_.partial.empty()) {
    if (moving_ != have_.partial || overlap(moving_, have_.mesh_axes()))
      return Collective::Irregular;
    return stays_split ? Collective::ReduceScatter : Collective::AllReduce;
  }
  for (std::size_t axis = 0; axis < have_.axes.size(); ++axis) {
    if (!overlap(moving_, have_.axes[axis].mesh_axes())) continue;
    if (overlap(moving_, need_.axes[axis].mesh_axes())) return Collective::Irregular;
  }
  return stays_split ? Collective::AllToAll : Collective::AllGather;
}

// Where several processors have the same box, a processor asks itself if it can.
Extents Exchange::nearest_source(int position) const {
  const Grid& grid = *have_.grid;
  if (&grid == need_.grid) return grid.coordinates(position);
  const auto self = std::ranges::find(grid.processors(), need_.grid->processors()[position]);
  const bool is_member = self != grid.processors().end();
  return grid.coordinates(is_member ? static_cast<int>(self - grid.processors().begin())
                                    : position % grid.size());
}

std::vector<Exchange::Piece> Exchange::pieces_for(int position) const {
  const Box wanted = need_.box(need_.grid->coordinates(position));
  Extents source = nearest_source(position);
  for (const int axis : moving_) source[axis] = 0;
  std::vector<Piece> pieces;
  do {
    Box common = intersect(wanted, have_.box(source));
    if (!is_empty(common)) pieces.push_back({have_.grid->position(source), std::move(common)});
  } while (have_.grid->advance(source, moving_));
  return pieces;
}

bool Exchange::may_take(int position, int source) const {
  Extents nearest = nearest_source(position);
  const Extents coordinates = have_.grid->coordinates(source);
  for (const int axis : moving_) nearest[axis] = coordinates[axis];
  return nearest == coordinates;
}

Index Exchange::bytes_received(int position, Index have_width, Index need_width) const {
  if (collective() == Collective::AllReduce) {
    const Grid& grid = *have_.grid;
    const Extents coordinates = grid.coordinates(position);
    const Index count = volume(intersect(need_.box(coordinates), have_.box(coordinates)));
    const Index group = grid.count(moving_);
    if (group == 2) return count * have_width;  // A pair swaps its terms.
    const Index own = Split{count, moving_}.part(grid, coordinates).size();
    return (group - 1) * own * have_width + (count - own) * need_width;
  }
  const auto is_other = [&](int source) {
    return have_.grid->processors()[source] != need_.grid->processors()[position];
  };
  Index count = 0;
  if (tiles_the_tensor(have_)) {
    // Every term of every element arrives, but for those at hand: no need to list the pieces.
    const Box wanted = need_.box(need_.grid->coordinates(position));
    const Extents nearest = nearest_source(position);
    count = volume(wanted) * have_.grid->count(have_.partial);
    if (!is_other(have_.grid->position(nearest)))
      count -= volume(intersect(wanted, have_.box(nearest)));
  } else {
    for (const auto& [source, box] : pieces_for(position)) {
      if (is_other(source)) count += volume(box);
    }
  }
  return count * have_width;
}

}  // namespace einloom
