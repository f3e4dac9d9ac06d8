#include "einloom/backend/cuda/plan/operand.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace einloom::cuda {

Index Place::alignment() const { return std::gcd(slot_alignment, offset); }

Operand Operand::moved(Index elements) const {
  Operand result = *this;
  result.place.offset += elements * size_of(dtype);
  return result;
}

Operand Operand::along(const Loops& loops) const { return {dtype, pick(strides, loops), place}; }

bool Operand::packs(const Extents& extents, int loop, Index count) const {
  constexpr Index kWidestAccess = 16;
  const Index bytes = std::min(count * size_of(dtype), kWidestAccess);
  for (int other = 0; other < std::ssize(extents); ++other) {
    if (other == loop || extents[other] == 1) continue;
    if (strides[other] * size_of(dtype) % bytes != 0) return false;
  }
  return strides[loop] == 1 && extents[loop] % count == 0 && place.alignment() % bytes == 0;
}

Loops joined(std::initializer_list<Loops> parts) {
  Loops all;
  for (const Loops& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Loops loops_from(int first, const Extents& extents) {
  Loops loops(extents.size() - first);
  std::iota(loops.begin(), loops.end(), first);
  return loops;
}

Index count_of(const Extents& extents, const Loops& loops) {
  Index count = 1;
  for (const int loop : loops) count *= extents[loop];
  return count;
}

Loops in_memory_order(Loops loops, const Extents& extents, const Extents& strides) {
  std::erase_if(loops, [&](int loop) { return extents[loop] == 1; });
  std::ranges::stable_sort(
      loops, {}, [&](int loop) { return std::pair(strides[loop] != 0, -std::abs(strides[loop])); });
  return loops;
}

Loops moving_loops(const Extents& extents, const Extents& strides) {
  Loops loops = in_memory_order(loops_from(0, extents), extents, strides);
  std::erase_if(loops, [&](int loop) { return strides[loop] == 0; });
  return loops;
}

std::optional<Index> joint_stride(const Extents& extents, const Extents& strides,
                                  const Loops& loops) {
  for (std::size_t i = 1; i < loops.size(); ++i) {
    if (strides[loops[i - 1]] != strides[loops[i]] * extents[loops[i]]) return std::nullopt;
  }
  if (loops.empty()) return 0;
  return strides[loops.back()] > 0 ? std::optional(strides[loops.back()]) : std::nullopt;
}

Extents dense_strides(const Extents& extents, const Loops& loops) {
  Extents strides(extents.size());
  Index stride = 1;
  for (std::size_t i = loops.size(); i-- > 0; stride *= extents[loops[i]])
    strides[loops[i]] = stride;
  return strides;
}

}  // namespace einloom::cuda
