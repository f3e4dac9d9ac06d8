// The search for boxes: start small, keep doubling the axis that saves most time, and then trade
// one axis against another.

#include "einloom/backend/cpu/contract/schedule.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "einloom/backend/cpu/contract/cost.h"
#include "einloom/backend/cpu/threads.h"

namespace einloom::cpu::contract {
namespace {

// Each axis whose last box is smaller doubles the number of shapes that need tables.
constexpr int kMaxRaggedAxes = 4;

// Work as short as this gains nothing from threads or from smaller boxes.
constexpr double kSingleBoxCycles = 12'000;

// The effort of a search, at about 0.1 µs each. A count, so that every process chooses alike.
constexpr int kEstimates = 300;

bool is_ragged(const Axis& axis) { return axis.extent % axis.box != 0; }

// The box that cuts an axis into 2^level, in whole tiles or vectors where that changes it little.
Index box_at(const Schedule& schedule, const Axis& axis, int level) {
  if (level == 0) return axis.extent;
  const Kernels& kernels = *schedule.kernels;
  const Index even = ((axis.extent - 1) >> level) + 1;
  const Index lanes = axis.role == Role::Lane ? kernels.lanes : 1;
  const bool is_tile = schedule.method == Method::Tile;
  const Index tile = axis.role == Role::Lane  ? lanes * kernels.tile_columns
                     : axis.role == Role::Row ? (is_tile ? kernels.tile_rows : 4)
                                              : kernels.group;
  const bool is_first = &axis == schedule.axes.data() && lanes > 1;
  const Index rounded = round_up(even, tile);
  // Among few boxes, a short last one would leave a thread idle.
  const bool has_many = level >= 4 && even >= tile;
  if (rounded - even <= even / (has_many ? 3 : 32)) return std::min(axis.extent, rounded);
  if (axis.role == Role::Step && tile > 1) return std::min(axis.extent, rounded);
  if (is_first) return std::min(axis.extent, round_up(even, lanes));
  // Pairs or fours of the first axis may fill whole vectors.
  const Index fill = lanes / std::gcd(lanes, schedule.axes[0].box);
  if (fill > 1 && fill <= 4 && even > fill) return even / fill * fill;
  // A box one longer is better if it leaves no remainder.
  return even > 2 && axis.extent % (even + 1) == 0 && axis.extent % even != 0 ? even + 1 : even;
}

using Estimate = std::optional<Pacing>;
constexpr double kNever = std::numeric_limits<double>::infinity();

class BoxSearch {
 public:
  BoxSearch(Schedule& schedule, const Machine& machine)
      : schedule_(schedule), machine_(machine), gauge_(schedule) {}

  // Starts from a few tiles, and a cache line of each tensor. No smaller box is worth weighing.
  void start() {
    shrink_all();
    for (const Side side : kSides) {
      for (Axis& axis : schedule_.axes) {
        if (std::abs(axis.stride[side]) == 1) grow_to(axis, 12);
      }
    }
    const Index lanes = 3 * schedule_.kernels->lanes;
    for (const auto& [role, size] :
         {std::pair(Role::Lane, lanes), {Role::Step, 12}, {Role::Row, 12}}) {
      Index wanted = size;
      for (const Axis& axis : schedule_.axes) {
        if (axis.role == role) wanted = divide_up(wanted, axis.box);
      }
      for (Axis& axis : schedule_.axes) {
        if (axis.role != role) continue;
        const Index before = axis.box;
        grow_to(axis, before * wanted);
        wanted = divide_up(wanted * before, axis.box);
      }
    }
    if (!accept(estimate())) {
      shrink_all();
      accept(estimate());
    }
  }

  // Takes the boxes that the schedule has now, if they fit.
  bool resume() { return accept(estimate()); }

  // What doubling an axis saves seldom rises as others grow. So an old saving bounds the new one,
  // and only the leader needs a fresh estimate, until no old saving is left.
  void grow() {
    struct Option {
      Axis* axis;
      double saving = kNever;
      bool is_fresh = false;
      Index box = 0;
      Estimate estimate = {};
    };
    std::vector<Option> options;
    options.reserve(schedule_.axes.size());
    for (Axis& axis : schedule_.axes) options.push_back({&axis});
    while (!options.empty()) {
      auto best = std::ranges::max_element(options, {}, &Option::saving);
      if (best->saving <= 0) best = std::ranges::find(options, false, &Option::is_fresh);
      if (best == options.end()) return;
      Axis& axis = *best->axis;
      if (best->is_fresh) {
        axis.box = best->box;
        accept(best->estimate);
        for (Option& option : options) option.is_fresh = false;
        continue;
      }
      // One doubling may lose by an awkward remainder where two would gain.
      const Index before = axis.box;
      *best = {&axis, 0, true};
      for (int tries = 0; tries < 2 && best->saving <= 0 && axis.box < axis.extent; ++tries) {
        best->box = axis.box = larger(axis);
        best->estimate = estimate();
        best->saving = saving_of(best->estimate);
        if (!best->estimate) break;
      }
      axis.box = before;
    }
  }

  // Halves one axis, and maybe doubles another, if that saves time. Returns whether it did.
  bool trade() {
    for (Axis& loser : schedule_.axes) {
      const Index before = std::exchange(loser.box, smaller(loser));
      if (loser.box == before) continue;
      if (accept_if_faster()) return true;
      for (Axis& winner : schedule_.axes) {
        if (&winner == &loser || winner.box == winner.extent) continue;
        const Index winner_before = std::exchange(winner.box, larger(winner));
        if (accept_if_faster()) return true;
        winner.box = winner_before;
      }
      loser.box = before;
    }
    return false;
  }

  int estimates() const { return estimates_; }

 private:
  // Less than this share of the time isn't worth a larger box, which a busy cache would hold worse.
  static constexpr double kWorthwhile = 0.002;

  Estimate estimate() {
    ++estimates_;
    return contract::estimate(schedule_, gauge_.measure(), machine_);
  }

  double saving_of(const Estimate& other) const {
    return other ? schedule_.pacing.cycles * (1 - kWorthwhile) - other->cycles : 0;
  }

  bool accept(const Estimate& other) {
    schedule_.pacing = other.value_or(Pacing{kNever});
    return other.has_value();
  }

  bool accept_if_faster() {
    const Estimate other = estimate();
    return saving_of(other) > 0 && accept(other);
  }

  bool allows(const Axis& axis, Index box) const {
    return axis.extent % box == 0 || is_ragged(axis) ||
           std::ssize(schedule_.axes) <= kMaxRaggedAxes ||
           std::ranges::count_if(schedule_.axes, is_ragged) < kMaxRaggedAxes;
  }

  static int level_of(const Axis& axis) {
    return std::bit_width(static_cast<std::uint64_t>(axis.box_count() - 1));
  }

  Index larger(const Axis& axis) const {
    for (int level = level_of(axis); level-- > 0;) {
      const Index box = box_at(schedule_, axis, level);
      if (box > axis.box && allows(axis, box)) return box;
    }
    return axis.extent;
  }

  Index smaller(const Axis& axis) const {
    const Index box = box_at(schedule_, axis, level_of(axis) + 1);
    return box < axis.box && allows(axis, box) ? box : axis.box;
  }

  void grow_to(Axis& axis, Index size) const {
    while (axis.box < std::min(size, axis.extent)) axis.box = larger(axis);
  }

  void shrink_all() {
    for (Axis& axis : schedule_.axes) axis.box = 1;
  }

  Schedule& schedule_;
  const Machine& machine_;
  ShapeGauge gauge_;
  int estimates_ = 0;
};

// Returns the number of estimates that it took.
int fit_roughly(Schedule& schedule, const Machine& machine) {
  BoxSearch search(schedule, machine);
  if (search.resume() && schedule.pacing.cycles <= kSingleBoxCycles) return 1;
  search.start();
  search.grow();
  return search.estimates();
}

void refine(Schedule& schedule, const Machine& machine) {
  if (schedule.pacing.cycles <= kSingleBoxCycles) return;
  BoxSearch search(schedule, machine);
  while (search.estimates() < kEstimates / 2 && search.trade()) search.grow();
}

bool differ_only_in_packing(const Schedule& a, const Schedule& b) {
  return a.method == b.method && a.kernels == b.kernels && a.swapped == b.swapped &&
         std::ranges::equal(a.axes, b.axes, {}, &Axis::stride, &Axis::stride);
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
  fit_roughly(schedule, machine);
  refine(schedule, machine);
}

Schedule best_schedule(const Problem& problem, const Machine& machine) {
  std::vector<Schedule> candidates = strategies(problem);
  std::vector<Schedule*> order;
  order.reserve(candidates.size());
  for (Schedule& candidate : candidates) {
    candidate.pacing.cycles = lower_bound(candidate, ShapeGauge(candidate).measure(), machine);
    order.push_back(&candidate);
  }
  const auto is_faster = [](const Schedule* a, const Schedule* b) {
    return std::pair(a->pacing.cycles, a) < std::pair(b->pacing.cycles, b);
  };
  std::ranges::sort(order, is_faster);

  double best = kNever;
  auto end = order.begin();
  for (int spent = 0;
       end != order.end() && (*end)->pacing.cycles < best && (spent < kEstimates || best == kNever);
       ++end) {
    spent += fit_roughly(**end, machine);
    best = std::min(best, (*end)->pacing.cycles);
  }
  std::sort(order.begin(), end, is_faster);
  end = std::min(end, order.begin() + 2);
  for (auto finalist = order.begin(); finalist != end; ++finalist) refine(**finalist, machine);
  Schedule* winner = *std::min_element(order.begin(), end, is_faster);

  // Boxes found for one way of packing may suit another better still.
  const Schedule* const found = winner;
  for (Schedule& other : candidates) {
    if (&other == found || !differ_only_in_packing(other, *found)) continue;
    other.axes = found->axes;
    if (BoxSearch(other, machine).resume() && other.pacing.cycles < winner->pacing.cycles)
      winner = &other;
  }
  if (winner != found) refine(*winner, machine);
  return std::move(*winner);
}

}  // namespace einloom::cpu::contract
