#include "einloom/search/memory_profile.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "einloom/prim/alias.h"
#include "einloom/prim/contract.h"
#include "einloom/prim/input.h"
#include "einloom/prim/loop.h"
#include "einloom/prim/map.h"
#include "einloom/prim/reduce.h"
#include "einloom/search/nodes.h"

namespace einloom::search {
namespace {

// Comparing each moment with more than this many larger ones would cost more than it saves.
constexpr std::size_t kMostComparisons = 256;

double bytes_of(const GraphData& graph, ValueId id) {
  const Value& value = graph.values[id];
  const Index count = value.shape.size() / (summarises_parts(graph.producer(id)) ? kMostParts : 1);
  return static_cast<double>(count) * static_cast<double>(size_of(value.dtype));
}

std::vector<std::vector<double>> without_dominated(std::vector<std::vector<double>> moments) {
  std::ranges::sort(moments, std::greater());  // None dominates an earlier one.
  std::vector<std::vector<double>> kept;
  for (std::vector<double>& moment : moments) {
    const auto dominates = [&](const std::vector<double>& other) {
      return std::ranges::equal(other, moment, std::greater_equal());
    };
    if (std::ranges::none_of(kept | std::views::take(kMostComparisons), dominates)) {
      kept.push_back(std::move(moment));
    }
  }
  return kept;
}

// Such a node reads all of each operand, split by its names, and writes a buffer of its own.
bool computes_by_name(const GraphData& graph, const Node& node) {
  const auto* map = dynamic_cast<const prim::Map*>(node.primitive.get());
  const bool may_copy = map != nullptr && map->function == ScalarFunction::Cast &&
                        graph.values[node.operands[0]].dtype == graph.values[node.results[0]].dtype;
  return (map != nullptr || is<prim::Contract>(node) || is<prim::Reduce>(node)) && !may_copy &&
         std::ranges::all_of(node.signature.factors, [](auto& each) { return each.extent > 0; });
}

bool reads_all(const GraphData& graph, const Node& node, std::size_t operand) {
  const Shape& shape = graph.values[node.operands[operand]].shape;
  const Extents extents = node.signature.extents();
  if (element_count(extents) == 0) return false;
  if (node.signature.operands[operand].size() != shape.ndims()) return false;
  std::set<int> loops;
  for (int axis = 0; axis < shape.ndims(); ++axis) {
    const IndexExpr& expr = node.signature.operands[operand][axis];
    Index points = 1;
    for (const auto [loop, coefficient] : expr.terms) {
      if (coefficient < 1 || !loops.insert(loop).second) return false;
      points *= extents[loop];
    }
    if (expr.offset != 0 || points != shape[axis].size) return false;
  }
  return true;
}

}  // namespace

MemoryProfile::MemoryProfile(const Problem& problem, const Space& space,
                             const std::vector<Lifetime>& lifetimes)
    : space_(space) {
  struct Change {
    int moment;
    bool is_end;
    int kind;
    double bytes;

    auto operator<=>(const Change&) const = default;
  };
  std::vector<Change> changes;
  std::map<Names, int> numbers;
  for (const auto& [id, first, last, is_split, is_stored] : lifetimes) {
    if (!problem.is_searched(id)) continue;
    const Value& value = problem.graph->values[id];
    Names names = space.names_of(value.shape);
    if (is_stored) names = joined(std::move(names), {Space::kStorage});
    const auto [kind, is_new] = numbers.try_emplace(is_split ? names : Names(), kinds_.size());
    if (is_new) kinds_.push_back(kind->first);
    changes.push_back({first, false, kind->second, bytes_of(*problem.graph, id)});
    changes.push_back({last, true, kind->second, -bytes_of(*problem.graph, id)});
  }
  std::ranges::sort(changes, std::less());
  std::vector<double> live(kinds_.size());
  bool has_grown = false;
  for (const Change& change : changes) {
    if (change.is_end && has_grown) moments_.push_back(live);
    has_grown = !change.is_end;
    live[change.kind] += change.bytes;
  }
  moments_ = without_dominated(std::move(moments_));
}

std::vector<Objective::Scope> MemoryProfile::scopes() const {
  std::vector<Scope> scopes;
  for (std::size_t kind = 0; kind < kinds_.size(); ++kind) {
    double most = 0;
    for (const std::vector<double>& moment : moments_) most = std::max(most, moment[kind]);
    scopes.push_back({kinds_[kind], most});
  }
  return scopes;
}

double MemoryProfile::bound(int mesh, const Assignment& assignment, double /*enough*/) {
  const Space::Mesh& own = space_.meshes()[mesh];
  const std::vector<AxisSet> reach = space_.reach(own, assignment);
  const std::vector<double> parts = space_.most_parts(own, assignment, reach, kinds_);
  double peak = 0;
  for (const std::vector<double>& moment : moments_) {
    // Quotients, unlike products with reciprocals, are exact for even splits; so ties are ties.
    peak = std::max(peak, std::inner_product(moment.begin(), moment.end(), parts.begin(), 0.0,
                                             std::plus(), std::divides()));
  }
  return peak;
}

std::vector<Lifetime> scheduled_lifetimes(const GraphData& graph, const std::vector<int>& nodes,
                                          const std::vector<ValueId>& kept) {
  std::vector<std::set<int>> waiting_users(graph.values.size());
  std::vector<bool> is_kept(graph.values.size());
  std::vector<int> missing(graph.nodes.size());
  for (const ValueId value : kept) is_kept[value] = true;
  for (const int node : nodes) {
    for (const ValueId value : graph.nodes[node].operands) {
      missing[node] += static_cast<int>(waiting_users[value].insert(node).second);
    }
  }
  std::vector<double> growth(graph.nodes.size());
  std::set<std::pair<double, int>> ready;
  const auto credit_last_user = [&](ValueId value) {
    if (waiting_users[value].size() != 1 || is_kept[value]) return;
    const int user = *waiting_users[value].begin();
    const bool was_ready = ready.erase({growth[user], user}) > 0;
    growth[user] -= bytes_of(graph, value);
    if (was_ready) ready.emplace(growth[user], user);
  };
  for (const int node : nodes) {
    for (const ValueId value : graph.nodes[node].results) {
      if (!waiting_users[value].empty() || is_kept[value]) {
        growth[node] += bytes_of(graph, value);
      }
      credit_last_user(value);
    }
    if (missing[node] == 0) ready.emplace(growth[node], node);
  }

  std::vector<Lifetime> lifetimes;
  std::vector<std::size_t> lifetime_of(graph.values.size());
  for (int moment = 0; !ready.empty(); ++moment) {
    const int node = ready.extract(ready.begin()).value().second;
    for (const ValueId value : graph.nodes[node].operands) {
      if (waiting_users[value].erase(node) == 0) continue;
      Lifetime& lifetime = lifetimes[lifetime_of[value]];
      lifetime.last = std::max(lifetime.last, moment);
      credit_last_user(value);
    }
    for (const ValueId value : graph.nodes[node].results) {
      lifetime_of[value] = lifetimes.size();
      lifetimes.push_back(
          {value, moment, is_kept[value] ? static_cast<int>(nodes.size()) : moment});
      for (const int user : waiting_users[value]) {
        if (--missing[user] == 0) ready.emplace(growth[user], user);
      }
    }
  }
  return lifetimes;
}

// Contractions run in the graph's order with their operands and results in memory, and loops only
// ever move later. So a value is in memory from the first contraction that touches it, at least
// until the place of its last reader. Moments are contractions only.
std::vector<Lifetime> certain_lifetimes(const Problem& problem, const Usage& usage) {
  const GraphData& graph = *problem.graph;
  struct State {
    bool is_needed = false;  // In full, so that no processor's part is dead code.
    bool may_be_forwarded = false;
    int first_contraction = -1;
    int last_reader = -1;
  };
  std::vector<State> states(graph.values.size());
  for (const ValueId root : problem.request.roots()) states[root] = {true, true};
  const bool is_split = problem.rank_count != 1;

  std::vector<Lifetime> lifetimes;
  std::set<ValueId> variables;
  for (const auto& update : problem.request.updates) {
    variables.insert(graph.variables[update.variable].value);
  }
  for (const int index : usage.nodes | std::views::reverse) {
    const Node& node = graph.nodes[index];
    const ValueId result = node.results[0];
    const auto* input = dynamic_cast<const prim::Input*>(node.primitive.get());
    if (input != nullptr && std::holds_alternative<prim::StoredVariable>(input->source)) {
      variables.insert(result);
    }
    const bool by_name = computes_by_name(graph, node);
    const bool is_contraction = by_name && is<prim::Contract>(node);
    // A reduction over nothing but unit axes is a copy.
    const bool may_copy = !by_name || is<prim::Reduce>(node);
    const State own = states[result];
    const int first = is_contraction ? index : own.first_contraction;
    if (by_name && own.is_needed && !own.may_be_forwarded && first >= 0) {
      lifetimes.push_back({result, first, std::max(first, own.last_reader), is_split,
                           usage.of(result).is_only_stored});
    }
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      State& operand = states[node.operands[i]];
      if (is<prim::Alias>(node) && i < node.results.size()) {
        operand.is_needed |= states[node.results[i]].is_needed;
        operand.may_be_forwarded |= states[node.results[i]].may_be_forwarded;
      }
      if (is<prim::Alias>(node)) continue;
      const bool is_opaque = node.results.size() > 1 || is<prim::Loop>(node);
      operand.may_be_forwarded |= is_opaque || (may_copy && own.may_be_forwarded);
      if (!own.is_needed || is_opaque || !reads_all(graph, node, i)) continue;
      operand.is_needed = true;
      if (is_contraction) operand.first_contraction = index;
      if (by_name) operand.last_reader = std::max(operand.last_reader, index);
    }
  }
  for (const ValueId variable : variables) {
    lifetimes.push_back({variable, -1, static_cast<int>(graph.nodes.size()), is_split, true});
  }
  return lifetimes;
}

}  // namespace einloom::search
