#pragma once

#include <optional>
#include <set>
#include <variant>
#include <vector>

#include "einloom/ir/graph_data.h"
#include "einloom/shard/placement.h"

namespace einloom {

/// What a program gives and changes.
struct Request {
  struct Assignment {
    int variable;
    ValueId value;

    auto operator<=>(const Assignment&) const = default;
  };
  std::vector<ValueId> outputs;
  std::vector<Assignment> updates;
  /// Placeholders and outputs of which each rank has just its part, by the layout rules.
  std::set<ValueId> local;

  /// The outputs, then the updates' values.
  std::vector<ValueId> roots() const;
  auto operator<=>(const Request&) const = default;
};

/// How a program is spread over the processors, at a size that doesn't grow with their number.
/// Lowering emits it, and explanations sum it.
struct Plan {
  /// One copy of a value. Steps refer to holdings by their index.
  struct Holding {
    ValueId value;
    DType dtype;  ///< Partial values may be wider than their value.
    Placement placement;
  };
  /// Each processor runs a node over its part of the factors.
  struct Compute {
    int node;
    std::vector<Split> factors;
    MeshAxes carried;  ///< The partial axes that pass from the operands to the results.
    std::vector<int> operands;
    std::vector<int> results;
    /// What runs: the node's own, unless a chain of Fourier transforms has been reordered.
    std::shared_ptr<const Primitive> primitive;
  };
  /// An Exchange. Elements that no processor has become `fill`.
  struct Move {
    int from;
    int to;
    std::optional<int> user;  ///< The node that asked, if it wasn't an output or an update.
    Scalar fill;
  };
  /// A Loop. The body's parameters match the operands, and its outputs the results that are used;
  /// the others are -1.
  struct Repeat {
    int node;
    std::vector<int> operands;
    std::vector<int> results;
    std::shared_ptr<const Plan> body;
  };
  using Step = std::variant<Compute, Move, Repeat>;

  std::vector<Holding> holdings;
  std::vector<int> parameters;  ///< Of a loop's body.
  std::vector<Step> steps;
  std::vector<int> outputs;  ///< Of a whole program: whole, on every processor, unless local.
  std::vector<int> updates;  ///< Each covers its variable's placement.
};

/// Values stay where they are produced, and each user fetches what it lacks. Throws ValueError if
/// the layout is illegal for a tensor that the program computes.
Plan make_plan(const GraphData& graph, const Topology& topology, const Request& request);

const Grid& grid_of(const GraphData& graph, const Topology& topology, ValueId value);

/// Where the layout rules put a value.
Placement place_value(const GraphData& graph, const Topology& topology, ValueId value);

/// Where a variable is stored.
Placement place_variable(const GraphData& graph, const Topology& topology, int variable);

}  // namespace einloom
