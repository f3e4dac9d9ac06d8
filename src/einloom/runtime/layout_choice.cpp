#include "einloom/runtime/layout_choice.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "einloom/base/fail.h"
#include "einloom/base/system_limits.h"
#include "einloom/program/lockstep.h"
#include "einloom/search/footprint.h"
#include "einloom/search/nodes.h"
#include "einloom/search/search.h"

namespace einloom {
namespace {

// Lowering takes time in proportion to the processors of a process: seconds for a large model here.
constexpr Index kMostEagerProcessors = 64;

// As in el.auto, and enough for data and model parallelism together.
constexpr int kMeshDimensions = 2;

constexpr Index kUnlimited = std::numeric_limits<Index>::max();

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

// The ranks of one host share its memory. The result is that of the poorest rank, on rank 0.
Index memory_of_each_rank(Communicator& callers) {
  const std::string own =
      fmt::format("{} {}", available_memory().value_or(kUnlimited), host_name());
  std::map<std::string, std::vector<Index>> hosts;
  for (const std::string& report : callers.gather(own)) {
    hosts[report.substr(report.find(' '))].push_back(std::stoll(report));
  }
  Index least = kUnlimited;
  for (const auto& [host, sizes] : hosts) {
    least = std::min<Index>(least, std::ranges::min(sizes) / std::ssize(sizes));
  }
  return least;
}

// Reading or restoring variables says nothing about the work to come; the graph does.
Request work_to_plan_for(const GraphData& graph, Request request) {
  if (request.updates.empty()) request.updates = search::latest_assignments(graph);
  std::erase_if(request.outputs,
                [&](ValueId value) { return graph.variable_by_value.contains(value); });
  if (request.roots().empty()) request.outputs = search::final_values(graph);
  return request;
}

}  // namespace

Index processor_count(const RuntimeOptions& options, int rank_count) {
  if (!options.layout.is_auto() || options.mesh_shape.ndims() > 0) return options.mesh_shape.size();
  return options.processor_count.value_or(rank_count);
}

LayoutChoice::LayoutChoice(const GraphData& graph, const RuntimeOptions& options,
                           Communicator& callers)
    : callers_(callers),
      problem_{.graph = &graph,
               .mesh_shapes = {options.mesh_shape},
               .machine = options.machine ? *options.machine : Machine::current(),
               .memory_limit = options.memory_limit,
               .meshes = options.meshes,
               .split_variables_over = options.split_variables_over} {
  const bool has_shape = options.mesh_shape.ndims() > 0;
  if (options.processor_count && (has_shape || !options.layout.is_auto())) {
    fail(R"(Runtime: a count of processors stands in for a mesh shape, with layout="auto" only)");
  }
  if (!options.layout.is_auto()) {
    if (options.memory_limit) fail(R"(Runtime: memory_limit is for layout="auto" only)");
    topology_.emplace(problem_.options_for(options.mesh_shape, options.layout), options.meshes,
                      callers.rank(), callers.size());
  } else {
    problem_.pinned = options.layout.pinned();
    if (!has_shape) {
      problem_.mesh_shapes =
          search::mesh_shapes_of(processor_count(options, callers.size()), kMeshDimensions);
    }
  }
  if (!is_only_planned()) problem_.rank_count = callers.size();
}

bool LayoutChoice::is_only_planned() const {
  return problem_.mesh_shapes[0].size() > kMostEagerProcessors * callers_.size();
}

// The search is deterministic, so ranks that start from the same figures choose alike.
void LayoutChoice::agree_on_machine() const {
  if (callers_.is_one_process()) return;
  Lockstep lockstep(callers_, problem_.graph->nodes.size(), "choose a layout");
  lockstep.vote();
  Index limit = memory_of_each_rank(callers_);
  if (const std::optional<Index> each = problem_.machine.memory) {
    const Index processors =
        problem_.rank_count ? divide_up(problem_.mesh_shapes[0].size(), callers_.size()) : 1;
    limit = is_only_planned() || *each < limit / processors ? *each * processors : limit;
  }
  limit = problem_.memory_limit.value_or(limit);
  problem_.memory_limit = std::stoll(callers_.broadcast(std::to_string(limit), 0));
  problem_.machine = Machine::from_json(callers_.broadcast(problem_.machine.to_json(), 0));
}

const Topology& LayoutChoice::topology(const Request& first) const {
  const std::scoped_lock lock(mutex_);
  if (topology_) return *topology_;
  search::Candidate best{problem_.mesh_shapes[0], problem_.pinned};
  if (best.mesh_shape.size() > 1 || problem_.memory_limit || problem_.machine.memory) {
    agree_on_machine();
    search::Problem problem = problem_;
    problem.request = work_to_plan_for(*problem.graph, first);
    best = search::least_time(problem).ranked[0];
  }
  return topology_.emplace(problem_.options_for(best.mesh_shape, best.layout), problem_.meshes,
                           callers_.rank(), callers_.size());
}

Explanation LayoutChoice::explain(const Request& request, const Lowered* lowered) const {
  const Topology& own = topology();
  search::Problem problem = problem_;
  problem.request = request;
  if (lowered != nullptr) return einloom::explain(problem, own, *lowered);
  const Grid& grid = own.shared_grid();
  const Topology first =
      search::first_process(problem.options_for(grid.shape(), grid.layout()), problem.meshes);
  return einloom::explain(problem, first, lower(*problem.graph, first, request));
}

}  // namespace einloom
