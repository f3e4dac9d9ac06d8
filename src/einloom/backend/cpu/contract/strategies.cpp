// Which kernels could compute a problem, along which loops, and with which tensors packed.

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "einloom/backend/cpu/contract/schedule.h"

namespace einloom::cpu::contract {
namespace {

Role role_of(const Loop& loop, Method method) {
  if (loop.is_summed())
    return method == Method::Dot || method == Method::Sum ? Role::Lane : Role::Step;
  const bool in_lhs = loop.stride[kLhs] != 0;
  const bool in_rhs = loop.stride[kRhs] != 0;
  if (method == Method::Tile) return !in_lhs ? Role::Lane : in_rhs ? Role::Batch : Role::Row;
  const bool is_lane = method == Method::Copy || (method == Method::Lanewise && in_lhs && in_rhs);
  return is_lane ? Role::Lane : Role::Row;
}

class Enumerator {
 public:
  explicit Enumerator(const Problem& problem) : problem_(problem) {
    for (const Side side : kSides) {
      bytes_[side] = element_count(problem.loops, side) * size_of(problem.types[side]);
    }
  }

  // Lanes follow the memory order of one of the tensors that have them.
  void add(Method method, const Kernels& kernels, bool swapped = false) {
    Schedule base{method, &kernels, swapped, problem_.types, problem_.accumulator};
    std::array bytes = bytes_;
    if (swapped) std::swap(base.types[kLhs], base.types[kRhs]);
    if (swapped) std::swap(bytes[kLhs], bytes[kRhs]);
    for (const Side side : kSides) base.converts[side] = base.conversion(side).is_needed();
    base.axes.reserve(problem_.loops.size());
    for (Loop loop : problem_.loops) {
      if (swapped) std::swap(loop.stride[kLhs], loop.stride[kRhs]);
      base.axes.push_back({loop, role_of(loop, method), loop.extent});
    }
    if (method == Method::Scalar || method == Method::Copy) {
      order_axes(base, kOut, bytes);
      return add_packings(base);
    }
    if (std::ranges::find(base.axes, Role::Lane, &Axis::role) == base.axes.end()) return;
    const std::size_t first = found_.size();
    for (const Side leader : {kOut, kLhs, kRhs}) {
      if (!base.has_lanes(leader)) continue;
      order_axes(base, leader, bytes);
      const auto has_this_order = [&](const Schedule& other) {
        return std::ranges::equal(other.axes, base.axes, {}, &Axis::stride, &Axis::stride);
      };
      if (std::none_of(found_.begin() + first, found_.end(), has_this_order)) add_packings(base);
    }
  }

  std::vector<Schedule> take() { return std::move(found_); }

 private:
  // Loops other than lanes follow the largest tensor that they move.
  static void order_axes(Schedule& schedule, Side leader, const std::array<double, 3>& bytes) {
    std::array by_size{kOut, kLhs, kRhs};
    if (bytes[kRhs] > bytes[kLhs]) std::swap(by_size[1], by_size[2]);
    if (bytes[by_size[1]] > bytes[kOut]) std::swap(by_size[0], by_size[1]);
    if (bytes[by_size[2]] > bytes[by_size[1]]) std::swap(by_size[1], by_size[2]);
    // A tile reads lhs an element at a time, so unless that is small, it gains most from order.
    const bool follows_lhs = schedule.method == Method::Tile && bytes[kLhs] > bytes[kRhs] / 8;
    std::ranges::sort(schedule.axes, {}, [&](const Axis& axis) {
      // Unsigned, so that a stride of zero comes last.
      const auto rank = [&](Side side) { return std::uint64_t(std::abs(axis.stride[side])) - 1; };
      const std::uint64_t first = axis.role == Role::Lane                  ? rank(leader)
                                  : axis.role == Role::Step && follows_lhs ? rank(kLhs)
                                                                           : 0;
      return std::tuple(axis.role, first, rank(by_size[0]), rank(by_size[1]), rank(by_size[2]));
    });
  }

  static bool must_pack(const Schedule& schedule, Side side) {
    if (schedule.method == Method::Copy) return side != kRhs && schedule.converts[kLhs];
    if (side == kRhs && schedule.kernels->group > 1) return true;
    if (side == kLhs && !schedule.has_whole_groups()) return true;
    if (schedule.converts[side]) return true;
    return schedule.has_lanes(side) && schedule.axes[0].stride[side] != 1;
  }

  // Packing by choice makes lanes longer, or brings together elements that lie far apart.
  void add_packings(Schedule& schedule) {
    unsigned required = 0;
    unsigned allowed = 0;
    for (const Side side : kSides) {
      const bool helps = schedule.has_lanes(side) || schedule.method == Method::Tile;
      required |= unsigned{must_pack(schedule, side)} << side;
      allowed |= unsigned{helps} << side;
    }
    for (unsigned choice = 0; choice < 8; ++choice) {
      if ((choice & required) != required || (choice & ~(required | allowed)) != 0) continue;
      for (const Side side : kSides) schedule.packed[side] = (choice >> side & 1) != 0;
      const bool is_short = schedule.lane_run().first < schedule.kernels->lanes;
      const auto reads_past_run = [&](Side side) {
        return is_short && schedule.has_lanes(side) && !schedule.packed[side];
      };
      if (!reads_past_run(kLhs) && !reads_past_run(kRhs)) found_.push_back(schedule);
    }
  }

  const Problem& problem_;
  std::array<double, 3> bytes_{};
  std::vector<Schedule> found_;
};

}  // namespace

bool Schedule::has_lanes(Side side) const {
  if (method == Method::Tile) return side != kLhs;
  if (method == Method::Sum) return side == kLhs;
  return method == Method::Lanewise || (method == Method::Dot && side != kOut);
}

bool Schedule::has_whole_groups() const {
  if (kernels->group == 1) return true;
  const auto first = std::ranges::find(axes, Role::Step, &Axis::role);
  return first != axes.end() && first->stride[kLhs] == 1 && first->box % kernels->group == 0;
}

bool Schedule::rows_share_rhs() const {
  Index rows = 1;
  for (const Axis& axis : axes) {
    if (axis.role != Role::Row || axis.box == 1) continue;
    if (axis.stride[kRhs] != 0) return false;
    rows *= axis.box;
  }
  return rows >= kLeastSharingRows && kernels->shared_lanewise != nullptr;
}

DType Schedule::kernel_type(Side side) const {
  if (method == Method::Copy) return types[kOut];
  return side == kOut ? kernels->sum : kernels->operand;
}

Conversion Schedule::conversion(Side side) const {
  const DType type = types[side];
  if (method == Method::Copy) {
    return side == kLhs ? Conversion(type, accumulator, types[kOut]) : Conversion();
  }
  if (side == kOut) return {kernels->sum, accumulator, type};
  // Integers may wrap to the accumulator's width at the end alone.
  const bool is_direct = kernels->group > 1 || (is_integer(type) && is_integer(accumulator));
  return {type, is_direct ? type : accumulator, kernels->operand};
}

std::pair<Index, int> Schedule::lane_run() const {
  Index run = 1;
  int count = 0;
  for (const Axis& axis : axes) {
    if (axis.role != Role::Lane) break;
    for (const Side side : kSides) {
      if (has_lanes(side) && !packed[side] && axis.stride[side] != run) return {run, count};
    }
    run *= axis.box;
    ++count;
  }
  return {run, count};
}

std::vector<Schedule> strategies(const Problem& problem) {
  Enumerator enumerator(problem);
  const Kernels& kernels = kernels_for(sum_type(problem.accumulator));
  if (problem.is_copy) {
    enumerator.add(Method::Copy, kernels);
    return enumerator.take();
  }
  const Kernels* grouped = nullptr;
  const Kernels* widening = nullptr;
  if (problem.types[kLhs] == problem.types[kRhs] && problem.accumulator != DType::Bool) {
    grouped = grouped_kernels_for(problem.types[kLhs], kernels.sum);
    if (kernels.sum == DType::Float32) widening = widening_kernels_for(problem.types[kLhs]);
  }
  for (const bool swapped : {false, true}) {
    for (const Kernels* own : {&kernels, grouped, widening}) {
      if (own != nullptr) enumerator.add(Method::Tile, *own, swapped);
    }
  }
  const bool sums_rhs = std::ranges::any_of(
      problem.loops, [](const Loop& loop) { return loop.is_summed() && loop.stride[kRhs] != 0; });
  // The operand that all rows share, if there is one, goes on the right.
  const auto has_own_rows = [&](Side other) {
    return std::ranges::any_of(problem.loops, [&](const Loop& loop) {
      return !loop.is_summed() && loop.stride[other] == 0;
    });
  };
  const bool shares_lhs = has_own_rows(kLhs) && !has_own_rows(kRhs);
  for (const Kernels* own : {&kernels, widening}) {
    if (own == nullptr) continue;
    enumerator.add(Method::Lanewise, *own, shares_lhs);
    if (sums_rhs) enumerator.add(Method::Dot, *own);
  }
  if (!sums_rhs) enumerator.add(Method::Sum, kernels);
  enumerator.add(Method::Scalar, kernels);
  return enumerator.take();
}

}  // namespace einloom::cpu::contract
