#include "einloom/backend/cpu/contract/stream_kernels.h"

#include <algorithm>

#include "einloom/base/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/contract/stream_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "einloom/backend/cpu/contract/arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::contract::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
namespace {

using Floats = RealArithmetic<float>;
constexpr Index kStreamLanes = Floats::kLanes;
constexpr std::uint64_t kAllLanes = (std::uint64_t{1} << kStreamLanes) - 1;

// The lanes that are new in a last vector, which is shifted back to end with the row.
std::uint64_t last_lanes(Index width) { return kAllLanes & ~(kAllLanes >> width % kStreamLanes); }

HWY_INLINE const std::byte* bytes_at(const float* at) {
  return reinterpret_cast<const std::byte*>(at);
}

// A patch of the matrix stays in registers while all the vectors go by.
template <class Ops, int kRows, int kColumns>
HWY_INLINE void weigh_patch(const StreamWork& work, Index row, Index column, Index ahead,
                            std::uint64_t lanes) {
  constexpr Index kBytes = kStreamLanes * Ops::kOperandBytes;
  typename Ops::Vector patch[kRows][kColumns];
  const std::byte* at = work.matrix + row * work.row_bytes + column * Ops::kOperandBytes;
  EINLOOM_UNROLL for (int r = 0; r < kRows; ++r, at += work.row_bytes) {
    EINLOOM_UNROLL for (int c = 0; c < kColumns; ++c) {
      if (c * kBytes % kAlignment == 0) __builtin_prefetch(at + ahead + c * kBytes);
      patch[r][c] = Ops::load(at + c * kBytes);
    }
  }
  for (Index v = 0; v < work.vector_count; ++v) {
    const float* weights = work.vectors + v * work.vector_pitch + row;
    typename Ops::Vector sums[kColumns];
    EINLOOM_UNROLL for (auto& sum : sums) sum = Ops::start(nullptr);
    EINLOOM_UNROLL for (int r = 0; r < kRows; ++r) {
      const auto weight = Floats::broadcast(bytes_at(weights + r));
      EINLOOM_UNROLL for (int c = 0; c < kColumns; ++c) sums[c] =
          Ops::multiply_add(weight, patch[r][c], sums[c]);
    }
    float* out = work.sums + v * work.sum_pitch + column;
    EINLOOM_UNROLL for (int c = 0; c < kColumns; ++c) {
      Floats::store(sums[c], reinterpret_cast<std::byte*>(out + c * kStreamLanes), lanes, true);
    }
  }
}

template <class Ops, int kRows>
HWY_INLINE void weigh_band(const StreamWork& work, Index row) {
  constexpr int kColumns = 3;
  // All the rows together are this far ahead, which covers the latency of memory.
  constexpr Index kAheadBytes = 4096;
  const Index bytes = work.width * Ops::kOperandBytes;
  const Index near = std::min(bytes, kAheadBytes / kRows / kAlignment * kAlignment);
  const auto ahead = [&](Index column) {
    return column * Ops::kOperandBytes + near < bytes ? near
                                                      : near - bytes + kRows * work.row_bytes;
  };
  Index column = 0;
  for (; column + kColumns * kStreamLanes <= work.width; column += kColumns * kStreamLanes)
    weigh_patch<Ops, kRows, kColumns>(work, row, column, ahead(column), kAllLanes);
  for (; column < work.width; column += kStreamLanes) {
    const bool is_whole = column + kStreamLanes <= work.width;
    weigh_patch<Ops, kRows, 1>(work, row, std::min(column, work.width - kStreamLanes),
                               ahead(column), is_whole ? kAllLanes : last_lanes(work.width));
  }
}

template <class Ops>
void weigh_rows(const StreamWork& given) {
  const StreamWork work = given;  // A copy, which the stores cannot alias.
  constexpr int kRows = HWY_TARGET == HWY_AVX2 ? 4 : 8;
  for (Index v = 0; v < work.vector_count; ++v)
    std::fill_n(work.sums + v * work.sum_pitch, work.width, 0.0F);
  Index row = 0;
  // One vector has few sums to update, and memory is faster with fewer rows in flight.
  for (; work.vector_count == 1 && row + 2 <= work.rows; row += 2) weigh_band<Ops, 2>(work, row);
  for (; row + kRows <= work.rows; row += kRows) weigh_band<Ops, kRows>(work, row);
  for (; row < work.rows; ++row) weigh_band<Ops, 1>(work, row);
}

template <class Ops, int kVectors>
void dot_patch(const StreamWork& work, Index row, Index first) {
  const std::byte* const matrix = work.matrix + row * work.row_bytes;
  const float* const vectors = work.vectors + first * work.vector_pitch;
  typename Ops::Vector sums[kVectors][kDottedRows];
  EINLOOM_UNROLL for (auto& own : sums) {
    EINLOOM_UNROLL for (auto& sum : own) sum = Ops::start(nullptr);
  }
  // Where only some lanes count, both sides are cleared: zero times an infinity would be NaN.
  const auto add = [&](Index column, auto... lanes) HWY_ATTR {
    typename Ops::Vector values[kDottedRows];
    EINLOOM_UNROLL for (int r = 0; r < kDottedRows; ++r) {
      const std::byte* at = matrix + r * work.row_bytes + column * Ops::kOperandBytes;
      if (first == 0) __builtin_prefetch(at + kDottedRows * work.row_bytes, 0, 2);
      values[r] = Ops::load(at);
      ((values[r] = Ops::keep(values[r], lanes)), ...);
    }
    EINLOOM_UNROLL for (int v = 0; v < kVectors; ++v) {
      auto factor = Floats::load(bytes_at(vectors + v * work.vector_pitch + column));
      ((factor = Ops::keep(factor, lanes)), ...);
      EINLOOM_UNROLL for (int r = 0; r < kDottedRows; ++r) sums[v][r] =
          Ops::multiply_add(factor, values[r], sums[v][r]);
    }
  };
  for (Index column = 0; column + kStreamLanes <= work.width; column += kStreamLanes) add(column);
  if (work.width % kStreamLanes != 0) add(work.width - kStreamLanes, last_lanes(work.width));
  EINLOOM_UNROLL for (int v = 0; v < kVectors; ++v) {
    const auto totals = Ops::totals(sums[v][0], sums[v][1], sums[v][2], sums[v][3]);
    std::copy_n(totals.data(), kDottedRows, work.sums + (first + v) * work.sum_pitch + row);
  }
}

template <class Ops>
void dot_rows(const StreamWork& work) {
  constexpr Index kMostVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
  constexpr std::array kPatches{dot_patch<Ops, 1>, dot_patch<Ops, 2>,
                                dot_patch<Ops, kMostVectors - 1>, dot_patch<Ops, kMostVectors>};
  for (Index row = 0; row < work.rows; row += kDottedRows) {
    for (Index first = 0; first < work.vector_count; first += kMostVectors) {
      kPatches[std::min(kMostVectors, work.vector_count - first) - 1](
          work, std::min(row, work.rows - kDottedRows), first);
    }
  }
}

template <class Ops>
constexpr StreamKernels kStreamKernels{weigh_rows<Ops>, dot_rows<Ops>};

}  // namespace
#endif

const StreamKernels* find_stream_kernels([[maybe_unused]] DType matrix) {
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  if (matrix == DType::Float32) return &kStreamKernels<Floats>;
  if (matrix == DType::Float16) return &kStreamKernels<WideningArithmetic<hwy::float16_t>>;
  if (matrix == DType::BFloat16) return &kStreamKernels<WideningArithmetic<hwy::bfloat16_t>>;
#endif
  return nullptr;
}

}  // namespace einloom::cpu::contract::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::contract {

HWY_EXPORT(find_stream_kernels);

StreamKernels stream_kernels_for(DType matrix) {
  const StreamKernels* kernels = HWY_DYNAMIC_DISPATCH(find_stream_kernels)(matrix);
  return kernels == nullptr ? StreamKernels() : *kernels;
}

}  // namespace einloom::cpu::contract
#endif
