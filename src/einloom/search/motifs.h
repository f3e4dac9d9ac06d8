#pragma once

// Internal: a program cut into pieces that can be planned alone, with repeats counted, not listed.

#include <vector>

#include "einloom/search/cost.h"
#include "einloom/search/space.h"

namespace einloom::search {

/// Nodes whose plans hang together. Its steps are their computation and their results' moves.
struct Motif {
  std::vector<int> nodes;
  /// Other nodes that use its results, whose own splits decide what moves; and the loops around.
  std::vector<int> users;
  Names scope;  ///< Rules for other names change none of its steps.
  double count;
};

/// Each node of the program is in one motif, or in a repeat of one.
std::vector<Motif> find_motifs(const Problem& problem, const Space& space, const CostModel& model,
                               const Usage& usage);

}  // namespace einloom::search
