#include <cstdlib>
#include <cstring>

#include "einloom/backend/cpu/rows/kernels.h"
#include "einloom/backend/cpu/rows/nest.h"
#include "einloom/base/memory.h"

namespace einloom::cpu {
namespace {

using namespace rows;

// The hardware's prefetcher takes over after this much of a row.
constexpr Index kPrefetchBytes = 256;

// Each index selects a piece: one element, or a row that is contiguous in the table and the result.
struct Gathering {
  Nest nest;
  Index element_bytes;
  Index piece_bytes;
  Index first_index;
  Index index_count;
  Index hot_step;
};

// `kBytes` is the size of a piece, or 0 for any other.
template <class IndexType, Index kBytes>
void gather_range(const Gathering& plan, Pointers inputs, void* out, Index begin, Index end) {
  plan.nest.for_each_run(begin, end, [&](Offsets first, Index count) {
    static constexpr std::byte kZeros[kBytes + 1]{};
    const Index bytes = kBytes > 0 ? kBytes : plan.piece_bytes;
    const Offsets step = plan.nest.inner().step * plan.element_bytes;
    const Index index_step = plan.nest.inner().step.second;
    const Index hot_step = plan.hot_step * plan.element_bytes;
    const auto* table = static_cast<const std::byte*>(inputs[0]) + first.data * plan.element_bytes;
    const auto* indices = static_cast<const IndexType*>(inputs[1]) + first.second;
    auto* to = static_cast<std::byte*>(out) + first.out * plan.element_bytes;
    const Index lowest = plan.first_index;
    const Index size = plan.index_count;
    const auto find = [=, later = size * (std::ssize(inputs) - 2)](Index i) {
      const auto hot = static_cast<std::uint64_t>(indices[i * index_step]) - lowest;
      if (hot - size < later) {
        const auto [part, row] = std::div(static_cast<Index>(hot), size);
        return static_cast<const std::byte*>(inputs[1 + part]) + first.data * plan.element_bytes +
               i * step.data + row * hot_step;
      }
      return hot < size ? table + i * step.data + static_cast<Index>(hot) * hot_step : kZeros;
    };
    const auto copy = [=](Index i) {
      const std::byte* from = find(i);
      if (kBytes == 0 && from == kZeros) {
        std::memset(to + i * step.out, 0, bytes);
      } else {
        std::memcpy(to + i * step.out, from, bytes);
      }
    };
    Index i = 0;
    if (const Index span = plan.index_count * hot_step; span > kNearBytes) {
      const Index ahead = bytes > kAlignment ? kLookAhead / 4 : kLookAhead;
      for (; i + ahead < count; ++i) {
        const std::byte* later = find(i + ahead);
        if (kBytes > 0 || later != kZeros) prefetch(later, std::min(bytes, kPrefetchBytes));
        copy(i);
      }
    } else if (step.data == 0 && count * kAlignment > 2 * span) {
      prefetch(table, span - hot_step);
    }
    if (kBytes > 0 && inputs.size() == 2 && step.data == 0 && index_step == 1 &&
        step.out == kBytes && hot_step == kBytes) {
      // The commonest case, whose loop then fits the registers.
#pragma GCC unroll 4
      for (; i < count; ++i) {
        const auto hot = static_cast<std::uint64_t>(indices[i]) - lowest;
        std::memcpy(to + i * kBytes, hot < size ? table + hot * kBytes : kZeros, kBytes);
      }
    }
    for (; i < count; ++i) copy(i);
  });
}

template <class IndexType>
auto gather_range_for(Index piece_bytes) {
  if (piece_bytes == 1) return &gather_range<IndexType, 1>;
  if (piece_bytes == 2) return &gather_range<IndexType, 2>;
  if (piece_bytes == 4) return &gather_range<IndexType, 4>;
  if (piece_bytes == 8) return &gather_range<IndexType, 8>;
  if (piece_bytes == 12) return &gather_range<IndexType, 12>;
  if (piece_bytes == 16) return &gather_range<IndexType, 16>;
  if (piece_bytes == 32) return &gather_range<IndexType, 32>;
  return &gather_range<IndexType, 0>;
}

}  // namespace

HostKernel gather_kernel(const BoundCall& bound) {
  const StridedAccess& table = bound.inputs[0];
  const Index bytes = size_of(table.dtype);
  Gathering plan{.nest = Nest(loops_of(bound, 1)),
                 .element_bytes = bytes,
                 .piece_bytes = bytes,
                 .first_index = bound.call.origin[0],
                 .index_count = bound.extents[0],
                 .hot_step = table.strides[0]};
  if (plan.nest.inner().step == Offsets{1, 0, 1}) plan.piece_bytes *= plan.nest.take_inner().extent;
  const auto run = bound.inputs[1].dtype == DType::Int32
                       ? gather_range_for<std::int32_t>(plan.piece_bytes)
                       : gather_range_for<std::int64_t>(plan.piece_bytes);
  return [plan, run](Pointers inputs, Pointers outputs) {
    share_out(plan.nest.size(), 2 * plan.piece_bytes + 16,
              [&](Index begin, Index end) { run(plan, inputs, outputs[0], begin, end); });
  };
}

}  // namespace einloom::cpu
