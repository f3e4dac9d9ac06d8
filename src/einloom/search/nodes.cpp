#include "einloom/search/nodes.h"

#include <algorithm>

#include "einloom/prim/loop.h"

namespace einloom::search {
namespace {

const prim::Loop& loop_of(const Node& node) {
  return dynamic_cast<const prim::Loop&>(*node.primitive);
}

template <class Visit>
void walk(const GraphData& graph, const Usage& usage, std::vector<int>& loops, const Visit& visit) {
  std::vector<int> nodes = usage.nodes;
  if (!loops.empty()) {
    const prim::LoopBody& body = loop_of(graph.nodes[loops.back()]).body;
    for (const auto* parameters : {&body.carried, &body.sliced}) {
      for (const ValueId value : *parameters) nodes.push_back(graph.values[value].node);
    }
  }
  visit(usage, loops, nodes);
  for (const auto& [loop, body] : usage.bodies) {
    loops.push_back(loop);
    walk(graph, body, loops, visit);
    loops.pop_back();
  }
}

}  // namespace

bool summarises_parts(const Node& node) {
  const auto has = [&](Role role) {
    return std::ranges::count(node.signature.factors, role, &Factor::role) > 0;
  };
  return has(Role::OwnPart) && !has(Role::EveryPart);
}

void for_each_region(
    const GraphData& graph, const Usage& usage,
    FunctionRef<void(const Usage&, const std::vector<int>&, const std::vector<int>&)> visit) {
  std::vector<int> loops;
  walk(graph, usage, loops, visit);
}

std::vector<int> all_nodes(const GraphData& graph, const Usage& usage) {
  std::vector<int> all;
  for_each_region(graph, usage, [&](const Usage&, const auto&, const std::vector<int>& nodes) {
    all.insert(all.end(), nodes.begin(), nodes.end());
  });
  return unite(std::move(all), {});
}

double trip_count_of(const Node& loop) {
  return static_cast<double>(loop_of(loop).trip_count.value_or(1));
}

}  // namespace einloom::search
