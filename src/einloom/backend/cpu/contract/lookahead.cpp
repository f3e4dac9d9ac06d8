#include "einloom/backend/cpu/contract/lookahead.h"

#include <algorithm>
#include <cstdlib>

#include "einloom/base/memory.h"

namespace einloom::cpu::contract {

std::vector<Index> lookahead_lines(const Schedule& schedule, Side side) {
  const double share = schedule.pacing.lookahead[side];
  if (share == 0) return {};
  const Index width = size_of(schedule.types[side]);
  std::vector<Axis> axes = schedule.axes;
  std::erase_if(axes, [&](const Axis& axis) { return axis.stride[side] == 0 || axis.box == 1; });
  std::ranges::sort(axes, {}, [&](const Axis& axis) { return std::abs(axis.stride[side]); });

  Index run_bytes = width;
  auto outer = axes.begin();
  for (; outer != axes.end(); ++outer) {
    const Index stride = outer->stride[side] * width;
    if (stride < 0 || stride >= run_bytes + kAlignment) break;
    run_bytes += stride * (outer->box - 1);
  }
  Index filled = divide_up(run_bytes, kAlignment) + 1;  // A run may start in the middle of a line.
  double count = share * filled;
  for (auto axis = outer; axis != axes.end(); ++axis) count *= axis->box;

  std::vector<Index> lines(count);
  filled = std::min(filled, std::ssize(lines));
  for (Index i = 0; i < filled; ++i) lines[i] = std::min(i * kAlignment, run_bytes - 1);
  for (; outer != axes.end(); ++outer) {
    const Index end = std::min(filled * outer->box, std::ssize(lines));
    for (Index i = filled; i < end; ++i) lines[i] = lines[i - filled] + outer->stride[side] * width;
    filled = end;
  }
  return lines;
}

}  // namespace einloom::cpu::contract
