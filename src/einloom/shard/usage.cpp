#include "einloom/shard/usage.h"

#include <ranges>
#include <unordered_set>

#include "einloom/prim/fft.h"
#include "einloom/prim/loop.h"
#include "einloom/prim/map.h"

namespace einloom {
namespace {

// `usage` has its roots, and knows which of them are more than stored.
void count_uses(const GraphData& graph, const Topology& topology,
                const std::unordered_set<ValueId>& given, Usage& usage) {
  usage.nodes = graph.live_nodes(usage.roots, [&](ValueId value) { return given.contains(value); });
  for (const ValueId root : usage.roots) ++usage.values[root].count;
  for (const int index : usage.nodes | std::views::reverse) {
    const Node& node = graph.nodes[index];
    const bool is_update = usage.is_part_of_update(graph, topology, node);
    for (const ValueId operand : node.operands) {
      Usage::Use& use = usage.values[operand];
      ++use.count;
      use.is_only_stored &=
          is_update && graph.values[operand].shape == graph.values[node.results[0]].shape;
    }
    if (dynamic_cast<const prim::Fft*>(node.primitive.get()) != nullptr)
      usage.transforms[node.operands[0]] = index;
    const auto* loop = dynamic_cast<const prim::Loop*>(node.primitive.get());
    if (loop == nullptr) continue;
    const auto& [carried, sliced, captured, next, stacked] = loop->body;
    Usage& body = usage.bodies[index];
    body.roots = next;
    for (std::size_t i = 0; i < stacked.size(); ++i) {
      if (usage.of(node.results[next.size() + i]).count > 0) body.roots.push_back(stacked[i]);
    }
    for (const ValueId root : body.roots) body.values[root].is_only_stored = false;
    std::unordered_set<ValueId> parameters;
    for (const auto* some : {&carried, &sliced, &captured}) {
      parameters.insert(some->begin(), some->end());
    }
    count_uses(graph, topology, parameters, body);
  }
}

}  // namespace

Usage::Use Usage::of(ValueId value) const {
  const auto found = values.find(value);
  return found == values.end() ? Use() : found->second;
}

bool Usage::is_part_of_update(const GraphData& graph, const Topology& topology,
                              const Node& node) const {
  return !grid_of(graph, topology, node.results[0]).storage_axes().empty() &&
         of(node.results[0]).is_only_stored &&
         dynamic_cast<const prim::Map*>(node.primitive.get()) != nullptr;
}

Usage find_usage(const GraphData& graph, const Topology& topology, const Request& request) {
  Usage usage{.roots = request.roots()};
  for (const ValueId output : request.outputs) usage.values[output].is_only_stored = false;
  count_uses(graph, topology, {}, usage);
  return usage;
}

}  // namespace einloom
