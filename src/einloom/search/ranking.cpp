#include "einloom/search/ranking.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <tuple>

namespace einloom::search {
namespace {

// A few seconds and a few hundred megabytes at worst. They count steps, not time, so that all ranks
// stop at the same place.
constexpr Index kMostEntries = 500'000;
constexpr Index kMostPlannedNodes = 3'000'000;

// Among equals the deepest goes first, so that a plateau is crossed by one path.
bool comes_later(const Ranking::Entry& a, const Ranking::Entry& b) {
  return std::tie(a.cost, a.mesh, a.tie, b.depth, a.serial) >
         std::tie(b.cost, b.mesh, b.tie, a.depth, b.serial);
}

AxisSet used_axes(const Assignment& assignment) {
  AxisSet used = 0;
  for (const AxisSet axes : assignment) used |= axes == kOpen ? 0 : axes;
  return used;
}

}  // namespace

Ranking::Ranking(const Space& space, Objective& objective, Options options)
    : space_(space), objective_(objective), options_(options), effort_before_(objective.effort()) {
  order_names();
  cover_with_cliques();
  for (int mesh = 0; mesh < std::ssize(space.meshes()); ++mesh) {
    add({0, mesh, space.start(space.meshes()[mesh])});
  }
}

// Next comes the name with the most decided neighbours, and of those the weightiest: bounds then
// tighten early, and few decided names still matter.
void Ranking::order_names() {
  const int count = space_.name_count();
  std::vector<Names> neighbours(count);
  std::vector<double> weights(count);
  for (const auto& [names, weight] : objective_.scopes()) {
    for (const int name : names) {
      neighbours[name].insert(neighbours[name].end(), names.begin(), names.end());
      weights[name] += weight;
    }
  }
  Names rest;
  for (int name = 0; name < count; ++name) {
    neighbours[name] = joined(std::move(neighbours[name]), space_.rivals(name));
    const auto is_open = [&](const Space::Mesh& mesh) { return mesh.options[name].size() > 1; };
    if (std::ranges::any_of(space_.meshes(), is_open)) rest.push_back(name);
  }
  std::vector<int> decided(count);
  last_neighbour_.assign(count, -1);
  while (!rest.empty()) {
    const auto best = std::ranges::max_element(
        rest, {}, [&](int name) { return std::pair(decided[name], weights[name]); });
    for (const int other : neighbours[*best]) {
      ++decided[other];
      last_neighbour_[other] = static_cast<int>(order_.size());
    }
    order_.push_back(*best);
    rest.erase(best);
  }
}

void Ranking::cover_with_cliques() {
  for (const int name : order_ | std::views::reverse) {
    const auto clique = std::ranges::find_if(cliques_, [&](const Names& members) {
      return std::ranges::includes(space_.rivals(name), members);
    });
    if (clique == cliques_.end()) {
      cliques_.push_back({name});
    } else {
      *clique = joined(*clique, {name});
    }
  }
}

// The fewest rules that a completion has or, negated, the most.
int Ranking::tie_of(const Entry& entry) const {
  int rules = 0;
  for (const AxisSet axes : entry.assignment) {
    if (axes != kOpen) rules += std::popcount(static_cast<unsigned>(axes));
  }
  if (!options_.prefers_splits) return rules;
  const std::vector<AxisSet> reach = space_.reach(space_.meshes()[entry.mesh], entry.assignment);
  for (const Names& clique : cliques_) {
    int takers = 0;
    unsigned axes = 0;
    for (const int name : clique) {
      if (entry.assignment[name] != kOpen || reach[name] == 0) continue;
      ++takers;
      axes |= reach[name];
    }
    rules += std::min(takers, std::popcount(axes));
  }
  return -rules;
}

// The k-th best layout starts with one of the k best ways to each state that it passes.
bool Ranking::is_dominated(const Entry& entry) {
  if (!options_.count) return false;
  Assignment state{entry.mesh, entry.depth, used_axes(entry.assignment)};
  for (int place = 0; place < entry.depth; ++place) {
    const int name = order_[place];
    if (last_neighbour_[name] >= entry.depth) state.push_back(entry.assignment[name]);
  }
  return ++visits_[state] > *options_.count;
}

void Ranking::expand(const Entry& entry) {
  const Space::Mesh& mesh = space_.meshes()[entry.mesh];
  const int name = order_[entry.depth];
  const AxisSet reach = space_.reach(mesh, entry.assignment)[name];
  const AxisSet used = used_axes(entry.assignment);
  for (const AxisSet axes : mesh.options[name]) {
    if ((axes & ~reach) != 0) continue;
    // Of two axes that could swap places, the first is used first.
    if (axes != 0 && (mesh.twin[std::countr_zero(static_cast<unsigned>(axes))] & ~used) != 0) {
      continue;
    }
    Entry child{entry.cost, entry.mesh, entry.assignment, 0, entry.depth + 1};
    child.assignment[name] = axes;
    add(std::move(child));
  }
}

void Ranking::add(Entry entry) {
  if (options_.constraint != nullptr &&
      options_.constraint->bound(entry.mesh, entry.assignment, kInfinite) > options_.limit) {
    return;
  }
  entry.cost = std::max(entry.cost, objective_.bound(entry.mesh, entry.assignment, -kInfinite));
  entry.tie = tie_of(entry);
  entry.serial = serial_++;
  push(std::move(entry));
}

void Ranking::push(Entry entry) {
  heap_.push_back(std::move(entry));
  std::ranges::push_heap(heap_, comes_later);
}

Ranking::Entry Ranking::pop() {
  std::ranges::pop_heap(heap_, comes_later);
  Entry entry = std::move(heap_.back());
  heap_.pop_back();
  return entry;
}

std::optional<Ranking::Entry> Ranking::next() {
  while (!heap_.empty()) {
    Entry entry = pop();
    if (serial_ > kMostEntries || objective_.effort() - effort_before_ > kMostPlannedNodes) {
      is_exact_ = false;
    }
    if (!entry.is_settled) {
      // Work on its bound only for as long as it is the most promising.
      const double enough = heap_.empty() || !is_exact_ ? kInfinite : heap_.front().cost;
      entry.cost = std::max(entry.cost, objective_.bound(entry.mesh, entry.assignment, enough));
      entry.is_settled = entry.cost <= enough;
      if (is_exact_ || entry.depth > greedy_depth_) {
        push(std::move(entry));
        continue;
      }
    }
    if (!is_exact_) {
      heap_.clear();
      greedy_depth_ = entry.depth;
    }
    if (entry.depth == std::ssize(order_)) return entry;
    if (!is_exact_ || !is_dominated(entry)) expand(entry);
  }
  return std::nullopt;
}

}  // namespace einloom::search
