#include "einloom/backend/cpu/contract/problem.h"

#include <algorithm>
#include <cstdlib>

namespace einloom::cpu::contract {
namespace {

bool continues(const Loop& outer, const Loop& inner) {
  return std::ranges::all_of(
      kSides, [&](Side side) { return outer.stride[side] == inner.stride[side] * inner.extent; });
}

}  // namespace

void merge_loops(std::vector<Loop>& loops) {
  const auto is_unit = [](const Loop& loop) { return loop.extent == 1; };
  for (Loop& inner : loops) {
    for (Loop* outer = loops.data(); outer != loops.data() + loops.size() && !is_unit(inner);) {
      if (outer == &inner || is_unit(*outer) || !continues(*outer, inner)) {
        ++outer;
        continue;
      }
      inner.extent *= outer->extent;
      outer->extent = 1;
      outer = loops.data();
    }
  }
  std::erase_if(loops, is_unit);
}

Offsets walk_forwards(std::vector<Loop>& loops) {
  Offsets origin{};
  for (Loop& loop : loops) {
    if (std::ranges::min(loop.stride) >= 0) continue;
    const Side largest = std::ranges::max(kSides, {}, [&](Side side) {
      return loop.stride[side] == 0 ? 0 : element_count(loops, side);
    });
    if (loop.stride[largest] > 0) continue;
    for (const Side side : kSides) {
      origin[side] += loop.stride[side] * (loop.extent - 1);
      loop.stride[side] = -loop.stride[side];
    }
  }
  return origin;
}

double element_count(const std::vector<Loop>& loops, Side side) {
  double count = 1;
  for (const Loop& loop : loops) count *= loop.stride[side] == 0 ? 1 : loop.extent;
  return count;
}

Index make_dense(std::vector<Loop>& loops, Side side) {
  std::vector<Loop*> order;
  for (Loop& loop : loops) {
    if (loop.stride[side] != 0) order.push_back(&loop);
  }
  std::ranges::sort(order, {}, [&](const Loop* loop) { return std::abs(loop->stride[side]); });
  Index count = 1;
  for (Loop* loop : order) {
    loop->stride[side] = count;
    count *= loop->extent;
  }
  return count;
}

}  // namespace einloom::cpu::contract
