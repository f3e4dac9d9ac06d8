#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "einloom/shard/plan.h"

namespace einloom {

/// How a program, or a loop's body, uses its values. No layout rule changes it.
struct Usage {
  struct Use {
    int count = 0;
    bool is_only_stored = true;  ///< Only elementwise steps towards updates use it.
  };
  std::vector<int> nodes;  ///< In order, without those of its loops' bodies.
  std::vector<ValueId> roots;
  std::unordered_map<ValueId, Use> values;
  std::unordered_map<ValueId, int> transforms;  ///< The node of a Fourier transform of each.
  std::map<int, Usage> bodies;                  ///< By the node of each loop.

  Use of(ValueId value) const;
  /// Whether the node is computed where its variable is stored.
  bool is_part_of_update(const GraphData& graph, const Topology& topology, const Node& node) const;
};

Usage find_usage(const GraphData& graph, const Topology& topology, const Request& request);

/// The plan of only some nodes, in increasing order, of a program and its loops' bodies. All other
/// results count as whole on every processor. A node is planned as in the whole program if the
/// producers of its leading operands are too.
Plan plan_excerpt(const GraphData& graph, const Topology& topology, const Request& request,
                  const Usage& usage, const std::vector<int>& nodes);

/// The pairs of a node and an operand whose placement may change how the node is planned.
std::vector<std::pair<int, ValueId>> find_leading_operands(const GraphData& graph,
                                                           const Usage& usage);

}  // namespace einloom
