#pragma once

// Internal.

#include <mutex>
#include <optional>

#include "einloom/runtime/explain.h"
#include "einloom/runtime/runtime.h"

namespace einloom {

/// A runtime's topology. With an automatic layout, it is chosen when it is first needed and then
/// never changes, so that all programs agree on where the variables are.
class LayoutChoice {
 public:
  /// The graph and the communicator must outlive it.
  LayoutChoice(const GraphData& graph, const RuntimeOptions& options, Communicator& callers);

  /// All the callers must ask together if that makes the choice. It is made for `first` and, if
  /// that has no updates, for the graph's latest assignments too.
  const Topology& topology(const Request& first = {}) const;

  /// Whether this process has so many processors that the mesh is probably only being planned for.
  /// Programs are then lowered at their first call, and memory is counted for one processor.
  bool is_only_planned() const;

  /// `lowered` is null if the program hasn't been lowered.
  Explanation explain(const Request& request, const Lowered* lowered) const;

 private:
  void agree_on_machine() const;

  Communicator& callers_;
  mutable search::Problem problem_;  // Without its request.
  mutable std::mutex mutex_;
  mutable std::optional<Topology> topology_;
};

/// The number of processors that the options ask for, given the number of ranks.
Index processor_count(const RuntimeOptions& options, int rank_count);

}  // namespace einloom
