#include "einloom/backend/cpu/rows/nest.h"

#include <numeric>

#include "einloom/backend/cpu/threads.h"

namespace einloom::cpu::rows {
namespace {

// A task that touches less takes no longer than handing it to another thread.
constexpr Index kTaskBytes = 96 << 10;

}  // namespace

std::vector<Loop> loops_of(const BoundCall& bound, int first) {
  std::vector<Loop> loops;
  for (int i = first; i < std::ssize(bound.extents); ++i) {
    const Index second = bound.inputs.size() > 1 ? bound.inputs[1].strides[i] : 0;
    loops.push_back(
        {bound.extents[i], {bound.inputs[0].strides[i], second, bound.outputs.back().strides[i]}});
  }
  return loops;
}

Nest::Nest(std::vector<Loop> loops) {
  std::erase_if(loops, [](const Loop& loop) { return loop.extent == 1; });
  std::ranges::stable_sort(loops, std::greater(), [](const Loop& loop) {
    return std::pair(std::abs(loop.step.out), std::abs(loop.step.data));
  });
  for (const Loop& loop : loops) {
    size_ *= loop.extent;
    if (!outer_.empty() && outer_.back().step == loop.step * loop.extent) {
      outer_.back() = {outer_.back().extent * loop.extent, loop.step};
    } else {
      outer_.push_back(loop);
    }
  }
  take_inner();
}

Loop Nest::take_inner() {
  const Loop taken = std::exchange(inner_, outer_.empty() ? Loop() : outer_.back());
  if (!outer_.empty()) outer_.pop_back();
  size_ /= taken.extent;
  return taken;
}

Offsets Nest::line_at(Index line) const {
  Offsets offsets;
  for (std::size_t i = outer_.size(); i-- > 0; line /= outer_[i].extent) {
    offsets = offsets + outer_[i].step * (line % outer_[i].extent);
  }
  return offsets;
}

Offsets Nest::at(Index point) const {
  return line_at(point / inner_.extent) + inner_.step * (point % inner_.extent);
}

void share_out(Index count, Index bytes, FunctionRef<void(Index, Index)> run) {
  parallel_ranges(count, count / divide_up(kTaskBytes, std::max<Index>(bytes, 1)), run);
}

FusedLoop transfer_loop(const Extents& extents, const StridedAccess* from,
                        const StridedAccess& to) {
  using Kind = ScalarStep::Kind;
  FusedLoop loop{extents, {{Kind::Constant, to.dtype}}};
  for (std::size_t i = 0; i < extents.size(); ++i) {
    if (to.strides[i] == 0) loop.extents[i] = 1;
  }
  if (from != nullptr) loop.steps = {{Kind::Load, from->dtype, 0, from->strides}};
  if (from != nullptr && from->dtype != to.dtype) {
    loop.steps.push_back({.kind = Kind::Apply, .dtype = to.dtype, .operands = {0, -1, -1}});
  }
  loop.outputs = {{static_cast<int>(loop.steps.size()) - 1, to.strides}};
  return loop;
}

std::pair<StridedAccess, Index> dense_like(const Extents& extents, const StridedAccess& access) {
  StridedAccess dense = access;
  std::vector<int> inward(extents.size());
  std::iota(inward.rbegin(), inward.rend(), 0);
  std::ranges::stable_sort(inward, {}, [&](int i) { return std::abs(access.strides[i]); });
  Index count = 1;
  for (const int i : inward) {
    if (access.strides[i] != 0) dense.strides[i] = std::exchange(count, count * extents[i]);
  }
  return {dense, count};
}

}  // namespace einloom::cpu::rows
