#include "einloom/backend/cpu/fft/pass.h"

#include "einloom/backend/cpu/contract/schedule.h"
#include "einloom/base/memory.h"

namespace einloom::cpu::fft {
namespace {

// A few tensors of this size, for each of the ranks on a host, overflow the last cache.
constexpr Index kUncachedBytes = 8 << 20;

Distance distance_of(Index bytes) {
  if (bytes >= kUncachedBytes) return Distance::Uncached;
  const bool is_far = contract::Machine::current().is_far(static_cast<double>(bytes));
  return is_far ? Distance::Far : Distance::Near;
}

}  // namespace

Index point_count(const std::vector<LineLoop>& loops) {
  Index count = 1;
  for (const LineLoop& loop : loops) count *= loop.extent;
  return count;
}

Pass pass_of(const prim::Fft& fft, const Extents& extents, const StridedAccess& in,
             const StridedAccess& out) {
  const int to = fft.result_factor(extents.size());
  std::vector<LineLoop> loops;
  for (int i = 0; i < std::ssize(extents); ++i) {
    if (i != fft.axis && i != to && extents[i] > 1)
      loops.push_back({extents[i], in.strides[i], out.strides[i]});
  }
  const auto side = [&](const StridedAccess& access, int factor) {
    const Index bytes = point_count(loops) * extents[factor] * size_of(access.dtype);
    return Side{access.dtype, extents[factor], {access.strides[factor], 0}, distance_of(bytes)};
  };
  return {&fft, fft.scale, side(in, fft.axis), side(out, to), loops};
}

Index odd_pitch(Index count, DType dtype) {
  return (divide_up(count * size_of(dtype), kAlignment) | 1) * kAlignment / size_of(dtype);
}

std::pair<Index, Index> locate(const std::vector<LineLoop>& loops, Index point) {
  std::pair<Index, Index> offsets;
  for (const auto& [extent, in, out] : loops) {
    offsets.first += point % extent * in;
    offsets.second += point % extent * out;
    point /= extent;
  }
  return offsets;
}

}  // namespace einloom::cpu::fft
