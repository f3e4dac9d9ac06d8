#include "einloom/backend/cpu/contract/lookahead.h"

#include <algorithm>
#include <cstdlib>

#include "einloom/base/memory.h"

namespace einloom::cpu::contract {
namespace {

// One box of a tensor, as runs of adjoining cache lines.
class Runs {
 public:
  Runs(const Schedule& schedule, Side side) : run_bytes_(size_of(schedule.types[side])) {
    const Index width = run_bytes_;
    double whole_bytes = width;
    for (const Axis& axis : schedule.axes) {
      if (axis.stride[side] == 0) continue;
      whole_bytes *= axis.extent;
      if (axis.box > 1) repeats_.push_back({axis.box, axis.stride[side] * width});
    }
    std::ranges::sort(repeats_, {}, [](const Repeat& repeat) { return std::abs(repeat.stride); });
    while (!repeats_.empty() && repeats_[0].stride > 0 &&
           repeats_[0].stride < run_bytes_ + kAlignment) {
      run_bytes_ += repeats_[0].stride * (repeats_[0].count - 1);
      repeats_.erase(repeats_.begin());
    }
    is_wanted_ = Machine::wants_lookahead(side, whole_bytes, run_bytes_);
  }

  double wanted_bytes() const {
    double bytes = is_wanted_ ? run_bytes_ : 0;
    for (const Repeat& repeat : repeats_) bytes *= repeat.count;
    return bytes;
  }

  // The first `share` of the lines, in the tensor's own order.
  std::vector<Index> lines(double share) const {
    const Index lines_per_run = divide_up(run_bytes_, kAlignment) + 1;  // It may start mid-line.
    std::vector<Index> lines(wanted_bytes() / run_bytes_ * lines_per_run * share);
    const Index count = std::ssize(lines);
    Index filled = std::min(lines_per_run, count);
    for (Index i = 0; i < filled; ++i) lines[i] = std::min(i * kAlignment, run_bytes_ - 1);
    for (const Repeat& repeat : repeats_) {
      const Index end = std::min(filled * repeat.count, count);
      for (Index i = filled; i < end; ++i) lines[i] = lines[i - filled] + repeat.stride;
      filled = end;
    }
    return lines;
  }

 private:
  struct Repeat {
    Index count;
    Index stride;
  };

  Index run_bytes_;
  std::vector<Repeat> repeats_;
  bool is_wanted_;
};

}  // namespace

std::array<std::vector<Index>, 3> plan_lookahead(const Schedule& schedule, const Machine& machine) {
  const auto is_whole = [](const Axis& axis) { return axis.box == axis.extent; };
  if (schedule.method != Method::Tile || std::ranges::all_of(schedule.axes, is_whole)) return {};
  const Runs lhs(schedule, kLhs);
  const Runs rhs(schedule, kRhs);
  const Runs out(schedule, kOut);
  const double share =
      machine.lookahead_share(lhs.wanted_bytes() + rhs.wanted_bytes() + out.wanted_bytes());
  return {lhs.lines(share), rhs.lines(share), out.lines(share)};
}

}  // namespace einloom::cpu::contract
