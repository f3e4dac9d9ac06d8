#include "einloom/backend/cpu/rows/sum_kernels.h"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/rows/sum_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::rows::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// So many rows are added in their own type; the error of so short a sum stays at a few ulps.
constexpr Index kBlockRows = 32;
// The columns whose sums stay in the first cache together.
constexpr Index kTileColumns = 1024;

template <class T>
HWY_NOINLINE void add_row(const T* HWY_RESTRICT in, Index step, T* HWY_RESTRICT out, Index width) {
  if (step == 1) {
    for (Index i = 0; i < width; ++i) out[i] += in[i];
  } else {
    for (Index i = 0; i < width; ++i) out[i] += in[i * step];
  }
}

template <class T>
HWY_NOINLINE void sum_block(const T* in, Index step, std::span<const KeyedRow> rows, T* out,
                            Index width) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  Index i = 0;
  // Reading all the rows side by side keeps many loads from memory in flight.
  for (; step == 1 && i + lanes <= width; i += lanes) {
    auto sum = hn::Zero(d);
    for (const KeyedRow& row : rows) sum = hn::Add(sum, hn::LoadU(d, in + row.offset + i));
    hn::StoreU(sum, d, out + i);
  }
  if (i == width) return;
  std::fill(out + i, out + width, T());
  for (const KeyedRow& row : rows) add_row(in + row.offset + i * step, step, out + i, width - i);
}

template <class T>
void sum_rows(const T* in, Index step, std::span<const KeyedRow> rows, T* out, Index width) {
  const Index count = std::ssize(rows);
  if (count <= kBlockRows) return sum_block(in, step, rows, out, width);
  for (Index first = 0; first < width; first += kTileColumns) {
    const Index columns = std::min(kTileColumns, width - first);
    Wide<T> sums[kTileColumns];
    T block[kTileColumns];
    std::fill_n(sums, columns, Wide<T>());
    for (Index row = 0; row < count; row += kBlockRows) {
      sum_block(in + first * step, step, rows.subspan(row, std::min(kBlockRows, count - row)),
                block, columns);
      for (Index i = 0; i < columns; ++i) sums[i] += block[i];
    }
    for (Index i = 0; i < columns; ++i) out[first + i] = static_cast<T>(sums[i]);
  }
}

template <class T>
Wide<T> total(const T* in, Index step, Index count) {
  constexpr Index kChains = 32;  // Independent sums, which hide the latency of additions.
  Wide<T> sums[kChains] = {};
  Index i = 0;
  if (step < 0) in += (count - 1) * std::exchange(step, -step);
  for (; step == 1 && i + kChains <= count; i += kChains) {
    for (Index chain = 0; chain < kChains; ++chain) sums[chain] += in[i + chain];
  }
  Wide<T> sum = 0;
  for (; i < count; ++i) sum += in[i * step];
  for (const Wide<T> part : sums) sum += part;
  return sum;
}

// Scans the whole vectors of a contiguous row, and returns how many elements that was.
template <class T, bool kBackward>
HWY_INLINE Index scan_vectors(const T* in, T* out, Index count, Wide<T>& sum) {
  const hn::ScalableTag<Wide<T>> d;
  const hn::RebindToSigned<decltype(d)> di;
  const hn::Rebind<T, decltype(d)> narrow;
  using Lane = hn::TFromD<decltype(di)>;
  constexpr Index kLanes = hn::MaxLanes(d);
  const auto lane = hn::Iota(di, 0);
  const auto last = hn::IndicesFromVec(d, hn::Set(di, kBackward ? 0 : kLanes - 1));
  auto carry = hn::Set(d, sum);
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Index at = kBackward ? 1 - kLanes - i : i;
    auto sums = hn::Zero(d);
    if constexpr (std::is_same_v<T, float>) {
      sums = hn::PromoteTo(d, hn::LoadU(narrow, in + at));
    } else {
      sums = hn::LoadU(d, in + at);
    }
#pragma GCC unroll 4
    for (Lane distance = 1; distance < kLanes; distance *= 2) {
      const auto source = hn::Add(lane, hn::Set(di, kBackward ? distance : -distance));
      const auto wrapped = hn::And(source, hn::Set(di, kLanes - 1));
      const auto moved = hn::TableLookupLanes(sums, hn::IndicesFromVec(d, wrapped));
      sums = hn::Add(sums, hn::IfThenElseZero(hn::RebindMask(d, hn::Eq(source, wrapped)), moved));
    }
    if constexpr (std::is_same_v<T, float>) {
      hn::StoreU(hn::DemoteTo(narrow, hn::Add(sums, carry)), narrow, out + at);
    } else {
      hn::StoreU(hn::Add(sums, carry), d, out + at);
    }
    carry = hn::Add(carry, hn::TableLookupLanes(sums, last));
  }
  sum = hn::GetLane(carry);
  return i;
}

template <class T>
void scan_row(const T* in, Index in_step, T* out, Index out_step, Index count, Wide<T> sum) {
  Index i = 0;
  // Highway's portable DemoteTo makes infinities finite.
  if constexpr (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128) {
    if (in_step == 1 && out_step == 1) i = scan_vectors<T, false>(in, out, count, sum);
    if (in_step == -1 && out_step == -1) i = scan_vectors<T, true>(in, out, count, sum);
  }
  for (; i < count; ++i) {
    sum += in[i * in_step];
    out[i * out_step] = static_cast<T>(sum);
  }
}

template <class T>
void scan_columns(const T* HWY_RESTRICT in, Index in_step, T* HWY_RESTRICT out, Index out_step,
                  Index count, Wide<T>* HWY_RESTRICT sums, Index width) {
  for (Index row = 0; row < count; ++row) {
    for (Index i = 0; i < width; ++i) {
      sums[i] += in[row * in_step + i];
      out[row * out_step + i] = static_cast<T>(sums[i]);
    }
  }
}

template <class T>
SumKernels<T> kernels_of() {
  return {add_row<T>, sum_rows<T>, total<T>, scan_row<T>, scan_columns<T>};
}

}  // namespace

void find_sum_kernels(AllSumKernels* kernels) {
  *kernels = {kernels_of<float>(), kernels_of<double>(), kernels_of<std::uint32_t>(),
              kernels_of<std::uint64_t>()};
}

}  // namespace einloom::cpu::rows::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::rows {

HWY_EXPORT(find_sum_kernels);

AllSumKernels sum_kernels() {
  AllSumKernels kernels;
  HWY_DYNAMIC_DISPATCH(find_sum_kernels)(&kernels);
  return kernels;
}

}  // namespace einloom::cpu::rows
#endif
