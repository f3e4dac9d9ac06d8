#include "einloom/search/step_time.h"

#include <algorithm>

#include "einloom/prim/fft.h"
#include "einloom/search/nodes.h"

namespace einloom::search {
namespace {

// Layouts whose sums differ only by the order of addition should tie.
double rounded(double seconds) { return static_cast<float>(seconds); }

int owner_of(const GraphData& /*graph*/, const Plan& /*plan*/, const Plan::Compute& compute) {
  return compute.node;
}
int owner_of(const GraphData& graph, const Plan& plan, const Plan::Move& move) {
  return graph.values[plan.holdings[move.from].value].node;
}

}  // namespace

StepTime::StepTime(const Problem& problem, const Space& space, const Usage& usage)
    : problem_(problem),
      space_(space),
      usage_(usage),
      model_(*problem.graph, usage, problem.machine) {
  const GraphData& graph = *problem.graph;
  std::map<Names, Term> by_scope;
  std::vector<Term*> owners(graph.nodes.size());
  for (const Motif& motif : find_motifs(problem, space, model_, usage)) {
    Term& term = by_scope[motif.scope];
    term.scope = motif.scope;
    term.nodes.insert(term.nodes.end(), motif.nodes.begin(), motif.nodes.end());
    term.nodes.insert(term.nodes.end(), motif.users.begin(), motif.users.end());
    for (const int node : motif.nodes) {
      term.counts[node] = motif.count;
      owners[node] = &term;
    }
  }
  for (const ValueId output : problem.request.outputs) {
    if (Term* term = owners[graph.values[output].node]) term->request.outputs.push_back(output);
  }
  for (const Request::Assignment& update : problem.request.updates) {
    if (Term* term = owners[graph.values[update.value].node])
      term->request.updates.push_back(update);
  }
  // One processor, along whose mesh dimensions variables are stored as in any other layout.
  MeshOptions single = Space::any_mesh(problem);
  for (const Dimension& dim : std::vector(single.mesh_shape.dims())) {
    single.mesh_shape = single.mesh_shape.resize_dimension(dim, 1);
  }
  const Topology unsplit(single, problem.meshes);
  for (auto& [scope, term] : by_scope) {
    term.nodes = unite(std::move(term.nodes), {});
    term.request.local = problem.request.local;
    find_work(term, unsplit);
    terms_.push_back(std::move(term));
  }
  std::ranges::stable_sort(terms_, std::greater(), &Term::weight);
}

void StepTime::find_work(Term& term, const Topology& unsplit) {
  const GraphData& graph = *problem_.graph;
  const auto add = [&]<class Step>(const Plan& plan, const Step& step, double times) {
    if constexpr (std::is_same_v<Step, Plan::Compute>) {
      if (!term.counts.contains(step.node)) return;
      const Node& node = graph.nodes[step.node];
      Names names = space_.names_of(node.signature.factors);
      if (usage_.is_part_of_update(graph, unsplit, node)) names = joined(names, {Space::kStorage});
      const auto kind = std::ranges::find(kinds_, names) - kinds_.begin();
      if (kind == std::ssize(kinds_)) kinds_.push_back(names);
      const double seconds = times * term.counts.at(step.node) * model_.of(plan, step).seconds();
      // A transform also keeps its operand's splits, so its own names bound nothing.
      if (!is<prim::Fft>(node)) term.work[static_cast<int>(kind)] += seconds;
      term.weight += seconds;
    }
  };
  for_each_step(graph, plan_excerpt(graph, unsplit, term.request, usage_, term.nodes), add);
}

double StepTime::plan(const Term& term, int mesh, const Assignment& assignment) {
  const GraphData& graph = *problem_.graph;
  const Space::Mesh& own = space_.meshes()[mesh];
  const Topology topology(
      problem_.options_for(own.shape, space_.rules(own, assignment, term.scope)), problem_.meshes);
  planned_nodes_ += std::ssize(term.nodes);
  double seconds = 0;
  const auto charge = [&](const Plan& plan, const auto& step, double times) {
    const auto count = term.counts.find(owner_of(graph, plan, step));
    if (count == term.counts.end()) return;
    seconds += times * count->second * model_.of(plan, step).seconds();
  };
  for_each_step(graph, plan_excerpt(graph, topology, term.request, usage_, term.nodes), charge);
  return seconds;
}

std::vector<Objective::Scope> StepTime::scopes() const {
  std::vector<Scope> scopes;
  scopes.reserve(terms_.size());
  for (const Term& term : terms_) scopes.push_back({term.scope, term.weight});
  return scopes;
}

// A term that hasn't been planned costs at least its work, spread as widely as it could still be.
double StepTime::bound(int mesh, const Assignment& assignment, double enough) {
  const Space::Mesh& own = space_.meshes()[mesh];
  const std::vector<AxisSet> reach = space_.reach(own, assignment);
  const std::vector<double> parts = space_.most_parts(own, assignment, reach, kinds_);

  Assignment key;
  const auto is_decided = [&](const Term& term) {
    key.clear();
    for (const int name : term.scope) key.push_back(reach[name] == 0 ? 0 : assignment[name]);
    key.push_back(mesh);
    return std::ranges::find(key, kOpen) == key.end();
  };
  double total = 0;
  std::vector<std::pair<Term*, double>> unplanned;
  for (Term& term : terms_) {
    if (is_decided(term)) {
      if (const auto known = term.seconds.find(key); known != term.seconds.end()) {
        total += known->second;
        continue;
      }
      unplanned.emplace_back(&term, 0);
    }
    double least = 0;
    for (const auto& [kind, seconds] : term.work) least += seconds / parts[kind];
    if (!unplanned.empty() && unplanned.back().first == &term) unplanned.back().second = least;
    total += least;
  }
  for (const auto& [term, least] : unplanned) {
    if (rounded(total) > enough) break;
    is_decided(*term);
    total += (term->seconds[key] = plan(*term, mesh, reach)) - least;
  }
  return rounded(total);
}

}  // namespace einloom::search
