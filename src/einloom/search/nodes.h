#pragma once

// Internal: walks over a program's nodes and steps, those of its loops' bodies included.

#include "einloom/base/function_ref.h"
#include "einloom/ir/primitive.h"
#include "einloom/shard/usage.h"

namespace einloom::search {

template <class Kind>
bool is(const Node& node) {
  return dynamic_cast<const Kind*>(node.primitive.get()) != nullptr;
}

/// Whether its results have a dimension of kMostParts, with one entry in use on each processor.
bool summarises_parts(const Node& node);

/// Visits the program and each body, with the loops around it, and with its nodes and parameters.
void for_each_region(
    const GraphData& graph, const Usage& usage,
    FunctionRef<void(const Usage&, const std::vector<int>& loops, const std::vector<int>& nodes)>
        visit);
/// In increasing order.
std::vector<int> all_nodes(const GraphData& graph, const Usage& usage);

/// A while loop counts as running once.
double trip_count_of(const Node& loop);

/// Visits each computation and move, with the number of times that it runs.
template <class Visit>
void for_each_step(const GraphData& graph, const Plan& plan, const Visit& visit, double times = 1) {
  for (const Plan::Step& step : plan.steps) {
    if (const auto* compute = std::get_if<Plan::Compute>(&step)) {
      visit(plan, *compute, times);
    } else if (const auto* move = std::get_if<Plan::Move>(&step)) {
      visit(plan, *move, times);
    } else {
      const auto& repeat = std::get<Plan::Repeat>(step);
      for_each_step(graph, *repeat.body, visit, times * trip_count_of(graph.nodes[repeat.node]));
    }
  }
}

}  // namespace einloom::search
