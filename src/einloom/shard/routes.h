#pragma once

// What an exchange between processors asks of the ranks that hold them.

#include <map>
#include <utility>
#include <vector>

#include "einloom/shard/exchange.h"

namespace einloom {

/// Its kind is the same on every rank.
struct Route {
  enum class Kind : std::uint8_t {
    Local,  ///< Nothing leaves any rank.
    AllReduce,
    AllGather,
    AllToAll,  ///< A reduce-scatter too, whose terms are added where they arrive.
    PointToPoint,
  };
  Kind kind = Kind::Local;
  /// For a collective: this rank's group, or nothing if it has no processor of the grid.
  const std::vector<int>* ranks = nullptr;

  auto operator<=>(const Route&) const = default;
};

class Router {
 public:
  explicit Router(const Topology& topology) : topology_(topology) {}

  Route route(const Placement& have, const Placement& need);

 private:
  // Of the groups of processors that differ only along some axes.
  struct Groups {
    bool are_local = true;
    // All are spread over ranks in the same way, and any two have the same ranks or none in common.
    bool are_regular = true;
    std::vector<int> own_ranks;
  };
  const Groups& groups_along(const Grid& grid, const MeshAxes& axes);

  const Topology& topology_;
  std::map<std::pair<const Grid*, MeshAxes>, Groups> groups_;
};

/// The box that this rank's processors hold together. Throws ValueError if they hold no one box.
Box part_of_rank(const Topology& topology, const Placement& placement);

}  // namespace einloom
