#pragma once

// Internal: peak memory as a function of the layout, without a plan.

#include <vector>

#include "einloom/search/ranking.h"
#include "einloom/shard/usage.h"

namespace einloom::search {

/// A tensor takes up room from one moment to another, both included.
struct Lifetime {
  ValueId value;
  int first;
  int last;
  bool is_split = true;    ///< Whether its names' splits shrink it.
  bool is_stored = false;  ///< Whether the splits of variables' storage may do so too.
};

/// The most bytes that live at once, if each tensor shrinks by its number of parts.
class MemoryProfile final : public Objective {
 public:
  MemoryProfile(const Problem& problem, const Space& space, const std::vector<Lifetime>& lifetimes);

  std::vector<Scope> scopes() const override;
  double bound(int mesh, const Assignment& assignment, double enough) override;

 private:
  const Space& space_;
  std::vector<Names> kinds_;  // Tensors with the same names shrink alike.
  // The unsplit bytes of each kind, at each moment that could be the peak.
  std::vector<std::vector<double>> moments_;
};

/// Mesh TensorFlow's model: every value is a tensor in memory, the operation that frees the most
/// bytes runs first, and `kept` is never freed.
std::vector<Lifetime> scheduled_lifetimes(const GraphData& graph, const std::vector<int>& nodes,
                                          const std::vector<ValueId>& kept);

/// What the first process certainly stores, whatever lowering fuses: so its profile is never above
/// the arena and variables.
std::vector<Lifetime> certain_lifetimes(const Problem& problem, const Usage& usage);

}  // namespace einloom::search
