// The search for boxes: start from the whole problem, and halve one axis at a time.

#include "einloom/backend/cpu/contract/schedule.h"

#include <unistd.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "einloom/backend/cpu/contract/cost.h"
#include "einloom/backend/cpu/threads.h"

namespace einloom::cpu::contract {
namespace {

// Each axis whose last box is smaller doubles the number of shapes that need tables.
constexpr int kMaxRaggedAxes = 4;

bool is_ragged(const Axis& axis) { return axis.extent % axis.box != 0; }

// A box about half as long, in whole tiles or vectors where that changes it little.
Index halved(const Schedule& schedule, const Axis& axis) {
  const Kernels& kernels = *schedule.kernels;
  const Index even = divide_up(axis.extent, 2 * axis.box_count());
  const Index lanes = axis.role == Role::Lane ? kernels.lanes : 1;
  const bool is_tile = schedule.method == Method::Tile;
  const Index tile = axis.role == Role::Lane  ? lanes * kernels.tile_columns
                     : axis.role == Role::Row ? (is_tile ? kernels.tile_rows : 4)
                                              : kernels.group;
  Index box = even;
  if (round_up(even, tile) - even <= even / 16) {
    box = round_up(even, tile);
  } else if (&axis == schedule.axes.data() && round_up(even, lanes) < axis.box) {
    box = round_up(even, lanes);
  }
  box = std::min(box, axis.box - 1);
  const auto ragged = std::ranges::count_if(schedule.axes, is_ragged);
  return ragged < kMaxRaggedAxes || is_ragged(axis) || axis.extent % box == 0 ? box : 1;
}

// Halves the axis with the lowest score. Returns false if every score is infinite.
template <class Score>
bool halve_best(Schedule& schedule, const CostModel& model, Estimate& current, const Score& score) {
  double lowest = std::numeric_limits<double>::infinity();
  Axis* best_axis = nullptr;
  Estimate best = current;
  for (Axis& axis : schedule.axes) {
    if (axis.box == 1) continue;
    const Index before = std::exchange(axis.box, halved(schedule, axis));
    const Estimate after = model.estimate();
    axis.box = before;
    if (const double value = score(after); value < lowest) {
      lowest = value;
      best_axis = &axis;
      best = after;
    }
  }
  if (best_axis == nullptr) return false;
  best_axis->box = halved(schedule, *best_axis);
  current = best;
  return true;
}

Index cache_size(int name, Index otherwise) {
  const Index bytes = sysconf(name);
  return bytes > 0 ? bytes : otherwise;
}

}  // namespace

Machine Machine::current() {
  // Arm systems don't say; these are the smallest sizes that their servers have.
  static const Index l1 = cache_size(_SC_LEVEL1_DCACHE_SIZE, 32 << 10);
  static const Index l2 = cache_size(_SC_LEVEL2_CACHE_SIZE, 512 << 10);
  return {l1, l2, thread_count()};
}

void fit(Schedule& schedule, const Machine& machine) {
  constexpr double kNever = std::numeric_limits<double>::infinity();
  const CostModel model(schedule, machine);
  Estimate current = model.estimate();
  const auto price_of_fitting = [&](const Estimate& after) {
    // The small constant makes the larger gain win among steps that cost nothing.
    const double price = std::max(0.0, after.serial_cycles / current.serial_cycles - 0.999) + 1e-6;
    return price / std::max(1e-9, current.excess / after.excess - 1);
  };
  while (current.excess > 1 && halve_best(schedule, model, current, price_of_fitting)) {
  }
  const auto time_if_faster = [&](const Estimate& after) {
    return after.cycles < current.cycles * 0.99 ? after.cycles : kNever;
  };
  while (halve_best(schedule, model, current, time_if_faster)) {
  }
  schedule.parts = current.parts;
  schedule.is_parallel = current.is_parallel;
  schedule.cycles = current.cycles;
}

Schedule best_schedule(const Problem& problem, const Machine& machine) {
  std::vector<Schedule> candidates = strategies(problem);
  std::vector<std::pair<double, Schedule*>> by_bound;
  by_bound.reserve(candidates.size());
  for (Schedule& candidate : candidates) {
    by_bound.emplace_back(CostModel(candidate, machine).lower_bound(), &candidate);
  }
  std::ranges::sort(by_bound);
  Schedule* best = nullptr;
  for (const auto& [bound, candidate] : by_bound) {
    if (best != nullptr && bound >= best->cycles) break;
    fit(*candidate, machine);
    if (best == nullptr || candidate->cycles < best->cycles) best = candidate;
  }
  return std::move(*best);
}

}  // namespace einloom::cpu::contract
