#pragma once

#include <vector>

#include "einloom/shard/plan.h"
#include "einloom/shard/routes.h"

namespace einloom {

/// The order in which a plan is emitted. It is made from the plan alone, so it is the same on every
/// rank, however much their instructions differ.
struct Timetable {
  /// Moves that cross between ranks in the same messages.
  struct Bucket {
    Route route;
    std::vector<const Plan::Move*> moves;
  };
  struct Action {
    enum class Kind : std::uint8_t {
      Run,     ///< A step that needs no other rank, or a loop.
      Start,   ///< A bucket.
      Relay,   ///< A bucket, from the first half of an all-reduce to the second.
      Finish,  ///< A bucket.
      Commit,  ///< Nothing that may fail or take long comes after this.
    };
    Kind kind;
    int index = 0;
  };
  std::vector<Bucket> buckets;
  std::vector<Action> actions;
};

/// Starts transfers early and waits for them late, so that they overlap the compute in between.
Timetable make_schedule(const GraphData& graph, const Plan& plan, Router& router);

}  // namespace einloom
