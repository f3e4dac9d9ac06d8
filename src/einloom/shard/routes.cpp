#include "einloom/shard/routes.h"

#include <algorithm>
#include <set>

#include "einloom/base/fail.h"

namespace einloom {

const Router::Groups& Router::groups_along(const Grid& grid, const MeshAxes& axes) {
  const auto [entry, is_new] = groups_.try_emplace({&grid, axes});
  Groups& groups = entry->second;
  if (!is_new) return groups;

  std::vector<int> first_spread;
  std::vector<std::vector<int>> rank_sets;
  std::map<int, std::size_t> set_of_rank;
  for (int position = 0; position < grid.size(); ++position) {
    Extents coordinates = grid.coordinates(position);
    if (std::ranges::any_of(axes, [&](int axis) { return coordinates[axis] != 0; })) continue;
    std::vector<int> ranks;
    std::vector<int> spread;  // Where each member's rank is in `ranks`.
    std::map<int, int> places;
    do {
      const int rank = topology_.rank_of(grid.processors()[grid.position(coordinates)]);
      const auto [place, is_first] = places.try_emplace(rank, ranks.size());
      if (is_first) ranks.push_back(rank);
      spread.push_back(place->second);
    } while (grid.advance(coordinates, axes));

    if (position == 0) first_spread = spread;
    groups.are_local &= ranks.size() == 1;
    groups.are_regular &= spread == first_spread;
    if (places.contains(topology_.rank())) groups.own_ranks = ranks;
    if (const auto known = set_of_rank.find(ranks[0]); known != set_of_rank.end()) {
      groups.are_regular &= rank_sets[known->second] == ranks;
      continue;
    }
    for (const int rank : ranks)
      groups.are_regular &= set_of_rank.emplace(rank, rank_sets.size()).second;
    rank_sets.push_back(std::move(ranks));
  }
  return groups;
}

Route Router::route(const Placement& have, const Placement& need) {
  using Kind = Route::Kind;
  if (topology_.rank_count() == 1) return {};
  const Exchange exchange(have, need);
  const Collective collective = exchange.collective();
  if (collective == Collective::BetweenMeshes) return {Kind::PointToPoint};
  const Groups& groups = groups_along(*have.grid, exchange.moving_axes());
  if (groups.are_local) return {};
  if (!groups.are_regular || collective == Collective::Irregular) return {Kind::PointToPoint};
  if (collective == Collective::AllReduce) return {Kind::AllReduce, &groups.own_ranks};
  return {collective == Collective::AllGather ? Kind::AllGather : Kind::AllToAll,
          &groups.own_ranks};
}

Box part_of_rank(const Topology& topology, const Placement& placement) {
  Box nothing;
  for (const AxisPlacement& axis : placement.axes) {
    nothing.push_back({0, axis.mesh_axes().empty() ? axis.size : 0});
  }
  std::set<Box> boxes;
  const Grid& grid = *placement.grid;
  for (int position = 0; position < grid.size(); ++position) {
    if (topology.rank_of(grid.processors()[position]) != topology.rank()) continue;
    Box box = placement.box(grid.coordinates(position));
    if (!is_empty(box)) boxes.insert(std::move(box));
  }
  if (boxes.empty()) return nothing;

  Box hull = *boxes.begin();
  Index held = 0;
  for (const Box& box : boxes) {
    held += volume(box);
    for (std::size_t axis = 0; axis < box.size(); ++axis) {
      hull[axis] = {std::min(hull[axis].begin, box[axis].begin),
                    std::max(hull[axis].end, box[axis].end)};
    }
  }
  if (held != volume(hull)) {
    fail(
        "the shards of rank {} don't form one block, on the mesh {} with {} ranks.\n"
        "Give each rank whole rows of the mesh or an equal part of one, or use whole arrays.",
        topology.rank(), to_string(grid.shape()), topology.rank_count());
  }
  return hull;
}

}  // namespace einloom
