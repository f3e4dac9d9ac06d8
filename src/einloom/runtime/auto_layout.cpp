#include "einloom/runtime/auto_layout.h"

#include "einloom/base/fail.h"
#include "einloom/runtime/session.h"
#include "einloom/search/footprint.h"

namespace einloom::search {
namespace {

// Each is lowered, to find its memory.
constexpr int kMostOtherLayouts = 1000;

Problem problem_of(const Graph& graph, std::vector<Shape> mesh_shapes,
                   const std::vector<Tensor>& outputs, const Options& options) {
  Problem problem{
      .graph = &graph.data(),
      .request = to_request(graph, outputs, options.updates.value_or(std::vector<Update>())),
      .mesh_shapes = std::move(mesh_shapes),
      .pinned = options.pinned.pinned(),
      .machine = options.machine ? *options.machine : Machine::current(),
      .split_variables_over = options.split_variables_over};
  problem.memory_limit = options.memory_limit ? options.memory_limit : problem.machine.memory;
  if (problem.memory_limit.value_or(0) < 0) {
    fail("memory_limit is {}, but can't be negative", problem.memory_limit.value_or(0));
  }
  if (!options.updates) problem.request.updates = latest_assignments(graph.data());
  return problem;
}

void fill_if_empty(Problem& problem) {
  if (problem.request.roots().empty()) problem.request.outputs = final_values(*problem.graph);
}

Choice choose(Problem problem, Goal goal) {
  if (goal == Goal::Time) fill_if_empty(problem);
  const auto [ranked, is_exact] = goal == Goal::Time ? least_time(problem) : least_memory(problem);
  return {ranked[0].layout, ranked[0].mesh_shape, is_exact};
}

}  // namespace

Choice layout(const Graph& graph, const Shape& mesh_shape, const std::vector<Tensor>& outputs,
              const Options& options) {
  return choose(problem_of(graph, {mesh_shape}, outputs, options), options.objective);
}

Choice layout_and_mesh_shape(const Graph& graph, Index num_machines,
                             const std::vector<Tensor>& outputs, const Options& options) {
  const auto shapes = mesh_shapes_of(num_machines, options.max_mesh_shape_dimensions);
  return choose(problem_of(graph, shapes, outputs, options), options.objective);
}

Explanation explain(const Graph& graph, const Shape& mesh_shape, const LayoutRules& layout,
                    const std::vector<Tensor>& outputs, const Options& options) {
  Problem problem = problem_of(graph, {mesh_shape}, outputs, options);
  fill_if_empty(problem);
  if (options.other_layouts < 0 || options.other_layouts > kMostOtherLayouts) {
    fail("other_layouts is {}, but must be from 0 to {}", options.other_layouts, kMostOtherLayouts);
  }
  if (layout.is_auto()) problem.pinned = layout.pinned();
  const LayoutRules rules = layout.is_auto() ? least_time(problem).ranked[0].layout : layout;
  const Topology topology = first_process(problem.options_for(mesh_shape, rules), {});
  return einloom::explain(problem, topology, lower(graph.data(), topology, problem.request),
                          options.other_layouts);
}

}  // namespace einloom::search
