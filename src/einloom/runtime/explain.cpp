#include "einloom/runtime/explain.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "einloom/base/memory.h"
#include "einloom/search/cost.h"
#include "einloom/search/footprint.h"
#include "einloom/search/nodes.h"
#include "einloom/search/search.h"
#include "einloom/shard/exchange.h"

namespace einloom {
namespace {

// What a reader can take in at a glance.
constexpr Index kTilesPerSide = 4;
constexpr std::size_t kProcessorsPerTile = 4;
constexpr std::size_t kTemporaries = 4;

std::string mesh_dimensions(const Grid& grid, const MeshAxes& axes) {
  std::vector<std::string> names;
  for (const int axis : axes) names.push_back(grid.shape()[axis].name);
  return fmt::to_string(fmt::join(names, "+"));
}

MeshAxes other_axes(const Grid& grid, const MeshAxes& axes) {
  MeshAxes others;
  for (int axis = 0; axis < grid.shape().ndims(); ++axis) {
    if (grid.shape()[axis].size > 1 && !overlap(axes, {axis})) others.push_back(axis);
  }
  return others;
}

// The mesh axes of one axis of a tensor, the outermost first.
MeshAxes nested_axes(const Placement& placement, int axis) {
  MeshAxes axes;
  if (axis < 0) return axes;
  for (const Split& split : placement.axes[axis].splits) {
    axes.insert(axes.end(), split.axes.begin(), split.axes.end());
  }
  return axes;
}

void add_tiles(const Placement& placement, Explanation::Stored& stored) {
  const Grid& grid = *placement.grid;
  const MeshAxes down = nested_axes(placement, stored.down);
  const MeshAxes across = nested_axes(placement, stored.across);
  const MeshAxes idle = other_axes(grid, placement.mesh_axes());
  stored.rows = grid.count(down);
  stored.columns = grid.count(across);
  stored.copies = grid.count(idle);
  Extents row_start = grid.coordinates(0);
  do {
    std::vector<Explanation::Tile>& row = stored.tiles.emplace_back();
    Extents coordinates = row_start;
    do {
      Explanation::Tile& tile = row.emplace_back(placement.box(coordinates));
      Extents holder = coordinates;
      do {
        tile.processors.push_back(grid.processors()[grid.position(holder)]);
      } while (tile.processors.size() < kProcessorsPerTile && grid.advance(holder, idle));
    } while (std::ssize(row) < kTilesPerSide && grid.advance(coordinates, across));
  } while (std::ssize(stored.tiles) < kTilesPerSide && grid.advance(row_start, down));
}

Explanation::Stored describe(const GraphData& graph, ValueId id, const Placement& placement) {
  const Value& value = graph.values[id];
  const Grid& grid = *placement.grid;
  std::vector<std::string> splits;
  std::vector<int> shown;
  for (int axis = 0; axis < value.shape.ndims(); ++axis) {
    shown.push_back(axis);
    const MeshAxes axes = nested_axes(placement, axis);
    if (axes.empty()) continue;
    splits.push_back(value.shape[axis].name + " over " + mesh_dimensions(grid, axes));
  }
  std::ranges::stable_partition(shown,
                                [&](int axis) { return !nested_axes(placement, axis).empty(); });
  shown.resize(2, -1);
  std::ranges::sort(shown);
  Explanation::Stored stored{
      .name = graph.name_of(id),
      .type = fmt::format("{} {}", name_of(value.dtype), to_string(value.shape)),
      .shape = value.shape,
      .split = splits.empty() ? "whole" : fmt::to_string(fmt::join(splits, ", ")),
      .bytes = byte_count(value.dtype, sizes_of(placement.box(grid.coordinates(0)))),
      .down = shown[0],
      .across = shown[1]};
  add_tiles(placement, stored);
  return stored;
}

// Adds up the steps of a plan.
class Tally {
 public:
  Tally(const search::Problem& problem, const Topology& topology, Explanation& explanation)
      : graph_(*problem.graph),
        model_(graph_, find_usage(graph_, topology, problem.request), problem.machine),
        explanation_(explanation) {}

  void add(const Plan& whole) {
    search::for_each_step(graph_, whole, [&](const Plan& plan, const auto& step, double times) {
      add(plan, step, times);
    });
  }

  const Placement* home_of(ValueId value) const {
    const auto home = homes_.find(value);
    return home == homes_.end() ? nullptr : home->second;
  }

  void finish() {
    for (auto& [key, duplicate] : duplicates_) explanation_.duplicates.push_back(duplicate);
    std::ranges::stable_sort(explanation_.duplicates, std::greater(),
                             &Explanation::Duplicate::flops);
    explanation_.flops = total_.flops;
    explanation_.received_bytes = total_.received_bytes;
    explanation_.compute_seconds = total_.compute_seconds;
    explanation_.exchange_seconds = total_.exchange_seconds;
  }

 private:
  void add(const Plan& plan, const Plan::Compute& compute, double times) {
    const search::Cost cost = model_.of(plan, compute);
    total_.add(cost, times);
    for (const int result : compute.results) {
      homes_[plan.holdings[result].value] = &plan.holdings[result].placement;
    }
    const Grid& grid = *plan.holdings[compute.results[0]].placement.grid;
    MeshAxes busy = compute.carried;
    for (const Split& split : compute.factors) busy = unite(std::move(busy), split.axes);
    const MeshAxes idle = other_axes(grid, busy);
    const Node& node = graph_.nodes[compute.node];
    if (idle.empty() || cost.flops == 0 || node.signature.factors.empty()) return;

    std::set<std::string> dims;
    for (const Factor& factor : node.signature.factors) {
      dims.insert(fmt::format("{}:{}", factor.name, factor.extent));
    }
    const std::string operation =
        fmt::format("{} over ({})", node.primitive->name(), fmt::join(dims, ","));
    const std::string over = mesh_dimensions(grid, idle);
    Explanation::Duplicate& duplicate =
        duplicates_.try_emplace({operation, over}, operation, over, grid.count(idle)).first->second;
    ++duplicate.count;
    duplicate.flops += cost.flops * times;
  }

  void add(const Plan& plan, const Plan::Move& move, double times) {
    const search::Cost cost = model_.of(plan, move);
    total_.add(cost, times);
    const auto& [value, dtype, have] = plan.holdings[move.from];
    const Exchange exchange(have, plan.holdings[move.to].placement);
    if (exchange.collective() == Collective::None) return;
    std::string kind(name_of(exchange.collective()));
    if (!exchange.moving_axes().empty()) {
      kind += " over " + mesh_dimensions(*have.grid, exchange.moving_axes());
    }
    std::string cause = "for the program's results";
    if (move.user) cause = "for " + graph_.name_of(graph_.nodes[*move.user].results[0]);
    if (!have.partial.empty()) {
      cause =
          fmt::format("partial results of {}, {}", graph_.producer(value).primitive->name(), cause);
    }
    explanation_.collectives.push_back({kind, graph_.name_of(value), graph_.values[value].shape,
                                        cause, static_cast<Index>(cost.received_bytes),
                                        cost.seconds(), times});
  }

  const GraphData& graph_;
  search::CostModel model_;
  Explanation& explanation_;
  search::Cost total_;
  std::map<ValueId, const Placement*> homes_;
  std::map<std::pair<std::string, std::string>, Explanation::Duplicate> duplicates_;
};

void add_memory(const GraphData& graph, const Topology& topology, const Lowered& lowered,
                const Tally& tally, Explanation& explanation) {
  const search::Footprint footprint = search::footprint_of(graph, lowered);
  explanation.local_processors = topology.local_processors().size();
  explanation.variable_bytes = footprint.variable_bytes;
  explanation.arena_bytes = footprint.arena_bytes;
  explanation.output_bytes = footprint.output_bytes;
  for (const auto [node, bytes] : footprint.timeline) {
    explanation.timeline.push_back(
        {node < 0 ? "" : graph.name_of(graph.nodes[node].results[0]), bytes});
  }
  std::set<int> variables;
  std::set<std::string> shapes;
  for (const auto [value, bytes] : footprint.tensors) {
    const auto variable = graph.variable_by_value.find(value);
    if (variable != graph.variable_by_value.end() &&
        graph.variables[variable->second].value == value) {
      variables.insert(variable->second);
    } else if (const Placement* home = tally.home_of(value);
               home != nullptr && explanation.temporaries.size() < kTemporaries &&
               shapes.insert(to_string(graph.values[value].shape)).second) {
      explanation.temporaries.push_back(describe(graph, value, *home));
    }
  }
  for (const int index : variables) {
    explanation.variables.push_back(
        describe(graph, graph.variables[index].value, place_variable(graph, topology, index)));
  }
}

void add_others(const search::Problem& problem, int count, Explanation& explanation) {
  if (explanation.mesh_shape.size() == 1 || count == 0) return;
  try {
    search::Outcome outcome = search::least_time(problem, count + 1);
    explanation.others_are_exact = outcome.is_exact;
    for (search::Candidate& other : outcome.ranked) {
      // This layout, or its mirror image. The search keeps seven digits.
      if (std::abs(other.seconds - explanation.seconds()) <= 2e-7 * other.seconds) continue;
      if (std::ssize(explanation.others) < count) explanation.others.push_back(std::move(other));
    }
  } catch (const search::NoLayoutFits&) {
    explanation.others.clear();
  }
}

}  // namespace

Explanation explain(const search::Problem& problem, const Topology& topology,
                    const Lowered& lowered, int other_layouts) {
  Explanation explanation{topology.shared_grid().shape(), topology.shared_grid().layout()};
  Tally tally(problem, topology, explanation);
  tally.add(lowered.plan);
  tally.finish();
  add_memory(*problem.graph, topology, lowered, tally, explanation);
  add_others(problem, other_layouts, explanation);
  return explanation;
}

}  // namespace einloom
