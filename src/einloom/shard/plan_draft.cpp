#include "einloom/shard/plan_draft.h"

namespace einloom {

int PlanDraft::hold(ValueId value, Placement placement, std::optional<DType> dtype) {
  plan.holdings.push_back(
      {value, dtype.value_or(graph_.values[value].dtype), std::move(placement)});
  return static_cast<int>(plan.holdings.size()) - 1;
}

int PlanDraft::settle(ValueId value, Placement placement, std::optional<DType> dtype) {
  const int holding = hold(value, std::move(placement), dtype);
  set_home(value, holding);
  return holding;
}

int PlanDraft::home_index(ValueId value) {
  if (const auto found = holdings_.find(value); found != holdings_.end()) return found->second[0];
  return settle(value, place_whole(grid_of(graph_, topology_, value), graph_.values[value].shape));
}

int PlanDraft::move(int from, Placement need, std::optional<int> user, Scalar fill) {
  const int to = hold(plan.holdings[from].value, std::move(need));
  plan.steps.emplace_back(Plan::Move{from, to, user, fill});
  return to;
}

int PlanDraft::obtain(ValueId value, const Placement& need, std::optional<int> user) {
  const int first = home_index(value);
  if (const Placement& home = plan.holdings[first].placement; !home.partial.empty()) {
    const auto [uses, is_only_stored] = usage_.of(value);
    // The only user of a partial value may take just its own part: a reduce-scatter.
    if (uses == 1 && covers(home, need)) return move(first, need, user);
    const bool scatters =
        is_only_stored && !home.grid->storage_axes().empty() && covers(home, need);
    set_home(value, move(first, scatters ? need : home.resolved(), user));
  }
  std::vector<int>& holdings = holdings_.at(value);
  for (const int holding : holdings) {
    if (covers(plan.holdings[holding].placement, need)) return holding;
  }
  holdings.push_back(move(holdings[0], need, user));
  return holdings.back();
}

int PlanDraft::obtain_home(ValueId value, int user) {
  return obtain(value, home_of(value).placement.resolved(), user);
}

}  // namespace einloom
