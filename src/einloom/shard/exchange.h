#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "einloom/shard/placement.h"

namespace einloom {

/// The patterns of exchange that have a name.
enum class Collective : std::uint8_t {
  None,
  AllReduce,
  ReduceScatter,
  AllGather,
  AllToAll,
  Irregular,  ///< Halos, shifts and slices.
  BetweenMeshes,
};

std::string_view name_of(Collective collective);

/// Brings a tensor from one placement to another. Every collective is this one computation: meet
/// the box that a processor needs with the boxes that the others have.
class Exchange {
 public:
  /// Both must outlive the exchange. The boxes of `have` overlap only along its partial axes.
  Exchange(const Placement& have, const Placement& need);

  /// The axes of have's grid along which data moves. Only processors that differ in these talk.
  const MeshAxes& moving_axes() const { return moving_; }
  Collective collective() const;

  struct Piece {
    int source;  ///< A position in have's grid.
    Box box;
  };
  /// What a position of need's grid takes from whom, in an order that is the same for all.
  std::vector<Piece> pieces_for(int position) const;

  /// Whether pieces_for(position) looks at `source`, a position of have's grid.
  bool may_take(int position, int source) const;

  /// How many bytes a position of need's grid receives from other processors. An all-reduce
  /// counts as a reduce-scatter and an all-gather. What an all-reduce has combined travels as
  /// need's type.
  Index bytes_received(int position, Index have_width, Index need_width) const;

 private:
  Extents nearest_source(int position) const;

  const Placement& have_;
  const Placement& need_;
  MeshAxes moving_;
};

}  // namespace einloom
