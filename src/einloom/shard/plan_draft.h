#pragma once

// Internal.

#include <unordered_map>
#include <vector>

#include "einloom/shard/usage.h"

namespace einloom {

/// A plan that is being written. It knows where each value is, and adds the moves that users need.
class PlanDraft {
 public:
  /// All three must outlive it.
  PlanDraft(const GraphData& graph, const Topology& topology, const Usage& usage)
      : graph_(graph), topology_(topology), usage_(usage) {}

  /// Adds a holding, and makes it the value's home: the one that all its others are made from.
  int settle(ValueId value, Placement placement, std::optional<DType> dtype = {});
  /// The same with a holding that exists.
  void set_home(ValueId value, int holding) { holdings_[value] = {holding}; }

  /// A value without one, whose producer is outside an excerpt, gets one that is whole everywhere.
  int home_index(ValueId value);
  /// The reference lasts until a holding is added.
  const Plan::Holding& home_of(ValueId value) { return plan.holdings[home_index(value)]; }

  /// A holding of the value that covers `need`, and isn't partial. `user` is the node that asks.
  int obtain(ValueId value, const Placement& need, std::optional<int> user);
  /// The value where it was produced, once any partial values are combined.
  int obtain_home(ValueId value, int user);
  /// Adds a move, and returns the holding that it fills.
  int move(int from, Placement need, std::optional<int> user, Scalar fill = 0);

  Plan plan;

 private:
  int hold(ValueId value, Placement placement, std::optional<DType> dtype = {});

  const GraphData& graph_;
  const Topology& topology_;
  const Usage& usage_;
  std::unordered_map<ValueId, std::vector<int>> holdings_;  // The home comes first.
};

}  // namespace einloom
