#include "einloom/search/search.h"

#include <algorithm>

#include "einloom/base/fail.h"
#include "einloom/base/memory.h"
#include "einloom/prim/loop.h"
#include "einloom/search/footprint.h"
#include "einloom/search/memory_profile.h"
#include "einloom/search/nodes.h"
#include "einloom/search/step_time.h"

namespace einloom::search {
namespace {

// Lowering takes some ten microseconds per node and processor, so this is about ten seconds.
constexpr Index kMostLoweredNodes = 1'000'000;

// Mirror images of one layout cost the same, and only one is listed. So more are looked at.
constexpr int kLooksPerRunnerUp = 6;

constexpr std::size_t kTensorsInError = 5;

void add_shapes(Index rest, Index largest, int room, std::vector<Dimension>& dims,
                std::vector<Shape>& shapes) {
  if (rest == 1) {
    shapes.emplace_back(dims);
    return;
  }
  for (Index size = std::min(rest, largest); room > 0 && size > 1; --size) {
    if (rest % size != 0) continue;
    dims.push_back({fmt::format("mesh_{}", dims.size()), size});
    add_shapes(rest / size, size, room - 1, dims, shapes);
    dims.pop_back();
  }
}

std::vector<ValueId> unused_values(const GraphData& graph) {
  std::vector<bool> is_used(graph.values.size());
  for (const Variable& variable : graph.variables) is_used[variable.initial] = true;
  for (const Node& node : graph.nodes) {
    for (const ValueId operand : node.operands) is_used[operand] = true;
  }
  std::vector<ValueId> values;
  for (ValueId value = 0; value < std::ssize(is_used); ++value) {
    if (!is_used[value]) values.push_back(value);
  }
  return values;
}

[[noreturn]] void refuse(const GraphData& graph, Index limit, const Candidate& least, bool is_exact,
                         const std::vector<Footprint::Tensor>& tensors) {
  std::string largest;
  for (std::size_t i = 0; i < std::min(tensors.size(), kTensorsInError); ++i) {
    const auto [value, bytes] = tensors[i];
    largest += fmt::format("\n  {} {}: {}", graph.name_of(value),
                           to_string(graph.values[value].shape), in_binary_units(bytes));
  }
  fail<NoLayoutFits>(
      R"(no layout fits in {} bytes ({}). The least {} is {} bytes ({}), with layout "{}" on )"
      "mesh shape {}.{}{}",
      limit, in_binary_units(limit), is_exact ? "that any needs" : "that the search found",
      least.peak_bytes, in_binary_units(least.peak_bytes), to_string(least.layout),
      to_string(least.mesh_shape), largest.empty() ? "" : " Its largest tensors are:", largest);
}

Candidate candidate_of(const Space& space, const Ranking::Entry& entry) {
  const Space::Mesh& mesh = space.meshes()[entry.mesh];
  return {mesh.shape, space.rules(mesh, entry.assignment)};
}

// Time is a sum over parts of the plan, so it can be searched exactly. Memory is known only once a
// layout is lowered, so that is done for the fastest first, with a cheap bound to skip the
// hopeless.
class TimeSearch {
 public:
  explicit TimeSearch(const Problem& problem)
      : problem_(problem),
        usage_(find_usage(*problem.graph, Topology(Space::any_mesh(problem), problem.meshes),
                          problem.request)),
        nodes_(all_nodes(*problem.graph, usage_)),
        space_(problem, nodes_, Splits::Any),
        time_(problem, space_, usage_) {}

  Outcome run(int count) {
    const int looks = 1 + (count - 1) * kLooksPerRunnerUp;
    Outcome outcome = collect({.count = looks}, count, looks, looks);
    if (!problem_.memory_limit || (!outcome.ranked.empty() && !has_skipped_)) return outcome;

    MemoryProfile memory(problem_, space_, certain_lifetimes(problem_, usage_));
    const Index limit = *problem_.memory_limit;
    outcome = collect({.constraint = &memory, .limit = static_cast<double>(limit)}, count, looks,
                      std::numeric_limits<int>::max());
    return outcome.ranked.empty() ? smallest(memory, limit) : outcome;
  }

 private:
  bool can_lower() const { return lowered_nodes_ < kMostLoweredNodes; }

  Footprint lower_first_process(const Candidate& candidate) {
    const Topology topology =
        first_process(problem_.options_for(candidate.mesh_shape, candidate.layout), problem_.meshes,
                      problem_.rank_count);
    lowered_nodes_ += std::ssize(nodes_) * topology.local_processors().size();
    return footprint_of(*problem_.graph, lower(*problem_.graph, topology, problem_.request));
  }

  Index peak_of(const Ranking::Entry& entry) {
    const auto [known, is_new] = peaks_.try_emplace({entry.mesh, entry.assignment});
    if (is_new) known->second = lower_first_process(candidate_of(space_, entry)).peak_bytes();
    return known->second;
  }

  // Looks at `most` layouts, but at no more than `looks` from the first that fits.
  Outcome collect(const Ranking::Options& options, int count, int looks, int most) {
    Ranking ranking(space_, time_, options);
    Outcome outcome;
    std::vector<Candidate>& ranked = outcome.ranked;
    for (; most > 0 && looks > 0 && std::ssize(ranked) < count && can_lower(); --most) {
      const std::optional<Ranking::Entry> entry = ranking.next();
      if (!entry) break;
      if (!ranked.empty()) --looks;
      if (!ranked.empty() && ranked.back().seconds == entry->cost) continue;
      Candidate candidate = candidate_of(space_, *entry);
      candidate.seconds = entry->cost;
      if (problem_.memory_limit || count > 1) candidate.peak_bytes = peak_of(*entry);
      if (problem_.memory_limit && candidate.peak_bytes > *problem_.memory_limit) {
        has_skipped_ = true;
        if (options.constraint == nullptr) break;
        continue;
      }
      if (ranked.empty()) outcome.is_exact = ranking.is_exact();
      ranked.push_back(std::move(candidate));
    }
    return outcome;
  }

  // If this fits after all, the search for the fastest ran out of steps.
  Outcome smallest(MemoryProfile& memory, Index limit) {
    lowered_nodes_ = 0;
    Ranking ranking(space_, memory, {});
    std::optional<Ranking::Entry> best;
    Index least = std::numeric_limits<Index>::max();
    while (can_lower()) {
      std::optional<Ranking::Entry> entry = ranking.next();
      if (!entry || entry->cost >= static_cast<double>(least)) break;
      if (peak_of(*entry) >= least) continue;
      least = peak_of(*entry);
      best = std::move(entry);
    }
    if (!best) throw std::logic_error("the unsplit layout is missing from a search");
    Candidate candidate = candidate_of(space_, *best);
    candidate.peak_bytes = least;
    if (least > limit) {
      const bool is_exact = ranking.is_exact() && can_lower();
      refuse(*problem_.graph, limit, candidate, is_exact, lower_first_process(candidate).tensors);
    }
    candidate.seconds = time_.bound(best->mesh, best->assignment, kInfinite);
    return {{std::move(candidate)}, false};
  }

  const Problem& problem_;
  Usage usage_;
  std::vector<int> nodes_;
  Space space_;
  StepTime time_;
  std::map<std::pair<int, Assignment>, Index> peaks_;
  Index lowered_nodes_ = 0;
  bool has_skipped_ = false;
};

}  // namespace

std::vector<Shape> mesh_shapes_of(Index count, std::optional<int> most_dimensions) {
  if (count < 1 || count > kMaxProcessors) {
    fail("a mesh has from 1 to {} processors, not {}", kMaxProcessors, count);
  }
  if (most_dimensions && *most_dimensions < 1) {
    fail("max_mesh_shape_dimensions is {}, but must be at least 1", *most_dimensions);
  }
  if (count == 1) return {Shape{{"mesh_0", 1}}};
  std::vector<Shape> shapes;
  std::vector<Dimension> dims;
  add_shapes(count, count, most_dimensions.value_or(kMaxShapeRank), dims, shapes);
  return shapes;
}

std::vector<ValueId> final_values(const GraphData& graph) {
  std::vector<bool> is_in_body(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool is_inside =
        is<prim::Parameter>(node) ||
        std::ranges::any_of(node.operands, [&](int id) { return is_in_body[id]; });
    for (const ValueId result : node.results) is_in_body[result] = is_inside;
  }
  std::vector<ValueId> values = unused_values(graph);
  std::erase_if(values, [&](ValueId value) { return is_in_body[value]; });
  return values;
}

std::vector<Request::Assignment> latest_assignments(const GraphData& graph) {
  std::vector<Request::Assignment> updates;
  for (int index = 0; index < std::ssize(graph.variables); ++index) {
    if (const auto value = graph.variables[index].assigned) updates.push_back({index, *value});
  }
  return updates;
}

Outcome least_memory(const Problem& problem) {
  const GraphData& graph = *problem.graph;
  const std::vector<int> nodes =
      graph.live_nodes(unite(unused_values(graph), problem.request.outputs));
  const Space space(problem, nodes, Splits::Even);
  MemoryProfile memory(problem, space, scheduled_lifetimes(graph, nodes, problem.request.outputs));
  Ranking ranking(space, memory, {.prefers_splits = true});
  const std::optional<Ranking::Entry> best = ranking.next();
  if (!best) throw std::logic_error("the unsplit layout is missing from a search");
  Candidate candidate = candidate_of(space, *best);
  candidate.peak_bytes = static_cast<Index>(std::min(best->cost, 9e18));

  if (problem.memory_limit && candidate.peak_bytes > *problem.memory_limit) {
    const Grid grid({candidate.mesh_shape, candidate.layout});
    std::vector<Footprint::Tensor> tensors;
    for (const int node : nodes) {
      if (summarises_parts(graph.nodes[node])) continue;
      for (const ValueId id : graph.nodes[node].results) {
        const Value& value = graph.values[id];
        const Box box = place_by_rules(grid, value.shape).box(grid.coordinates(0));
        tensors.push_back({id, byte_count(value.dtype, sizes_of(box))});
      }
    }
    std::ranges::stable_sort(tensors, std::greater(), &Footprint::Tensor::bytes);
    refuse(graph, *problem.memory_limit, candidate, ranking.is_exact(), tensors);
  }
  return {{std::move(candidate)}, ranking.is_exact()};
}

Outcome least_time(const Problem& problem, int count) { return TimeSearch(problem).run(count); }

}  // namespace einloom::search
