#pragma once

#include <cstdint>
#include <vector>

#include "einloom/program/attention_call.h"

namespace einloom::cpu::attention {

/// Finds the tiles of keys that a block of queries may see, from the least and greatest value that
/// each band has in them.
class Visibility {
 public:
  /// Consecutive keys, which start at `row` of a list of the visible ones. It holds whole tiles.
  struct Run {
    Index key;
    Index row;
    Index count;
  };
  struct Range {
    std::int32_t low;
    std::int32_t high;
  };
  struct Band {
    std::vector<std::int32_t> memory;  ///< By key.
    std::vector<std::int32_t> low;     ///< By query of the block: the bounds on those.
    std::vector<std::int32_t> high;
    std::vector<Range> tiles;
    std::vector<Range> groups;  ///< Of tiles, so that a long memory is searched quickly.
    Range some;                 ///< No query sees anything outside it.
    Range all;                  ///< Every query sees everything inside it.
  };

  Visibility(const AttentionCall& call, Pointers inputs, Index tile_keys, Index block_queries);

  void select_batch(Index batch);
  void select_queries(Index first);

  std::vector<Band> bands;
  std::vector<Run> runs;
  /// The tiles in which some pairs may be hidden, or which go past the last key.
  std::vector<Run> partial_tiles;
  Index rows = 0;

 private:
  const std::int32_t* start_of(int operand) const;

  const AttentionCall& call_;
  Pointers inputs_;
  Index tile_keys_;
  Index block_queries_;
  Index batch_ = 0;
};

}  // namespace einloom::cpu::attention
