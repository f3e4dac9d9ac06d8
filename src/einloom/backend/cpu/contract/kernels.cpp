#include "einloom/backend/cpu/contract/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/contract/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "einloom/backend/cpu/contract/arithmetic-inl.h"
#include "einloom/backend/cpu/contract/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::contract::HWY_NAMESPACE {
namespace {

// The kernels here load two vectors for each product, so four sums hide an addition's latency.
constexpr int kSums = 4;
constexpr Index kShortRowBytes = 256;
// About what arrives from memory during one miss.
constexpr Index kPrefetchBytes = 3072;

HWY_INLINE Addresses operator+(Addresses at, const Offsets& offset) {
  return {at.lhs + offset[kLhs], at.rhs + offset[kRhs], at.out + offset[kOut]};
}

template <class Ops>
HWY_INLINE auto add_product(const std::byte* lhs, const std::byte* rhs, typename Ops::Sum sum) {
  return Ops::multiply_add(Ops::factor(Ops::load(lhs)), Ops::load(rhs), sum);
}

// kCount vectors of sums: those of several columns in one row, or of one column in several rows.
template <class Ops, int kCount, bool kAlongRows = false>
HWY_INLINE void multiply_lanes(std::span<const Step> steps, Addresses origin, const Offsets* rows,
                               const Column* columns, bool accumulate) {
  Addresses at[kCount];
  typename Ops::Sum sums[kCount];
  EINLOOM_UNROLL for (int i = 0; i < kCount; ++i) {
    at[i] = origin + rows[kAlongRows ? i : 0] + columns[kAlongRows ? 0 : i].offset;
    sums[i] = Ops::start(nullptr);
  }
  for (const Step step : steps) {
    EINLOOM_UNROLL for (int i = 0; i < kCount; ++i) {
      sums[i] = add_product<Ops>(at[i].lhs + step.lhs, at[i].rhs + step.rhs, sums[i]);
    }
  }
  EINLOOM_UNROLL for (int i = 0; i < kCount; ++i) {
    Ops::store(Ops::finish(sums[i]), at[i].out, columns[kAlongRows ? 0 : i].lanes, accumulate);
  }
}

// One column of kRows rows that have the same rhs, as the pixels of a depthwise convolution do.
template <class Ops, int kRows>
void multiply_by_shared(std::span<const Step> steps, const Work& work, const Offsets* rows,
                        const Column& column) {
  const Addresses origin = work.at + column.offset;
  const std::byte* lhs[kRows];
  typename Ops::Sum sums[kRows];
  EINLOOM_UNROLL for (int r = 0; r < kRows; ++r) {
    lhs[r] = origin.lhs + rows[r][kLhs];
    sums[r] = Ops::start(nullptr);
  }
  for (const Step step : steps) {
    const auto factor = Ops::factor(Ops::load(origin.rhs + step.rhs));
    EINLOOM_UNROLL for (int r = 0; r < kRows; ++r) {
      sums[r] = Ops::multiply_add(factor, Ops::load(lhs[r] + step.lhs), sums[r]);
    }
  }
  const std::uint64_t lanes = column.lanes;  // Copies, which the stores cannot alias.
  const bool accumulate = work.accumulate;
  EINLOOM_UNROLL for (int r = 0; r < kRows; ++r) {
    Ops::store(Ops::finish(sums[r]), origin.out + rows[r][kOut], lanes, accumulate);
  }
}

template <class Ops, int... kHeight>
constexpr auto shared_tiles_of(std::integer_sequence<int, kHeight...> /*heights*/) {
  return std::array{multiply_by_shared<Ops, kLeastSharingRows + kHeight>...};
}

template <class Ops>
void shared_lanewise_kernel(const Tables& tables, const Work& work) {
  // Two FMA units need eight sums, and each row takes one of the 15 general registers of x86.
  constexpr int kMostRows = 9;
  static constexpr auto kTiles =
      shared_tiles_of<Ops>(std::make_integer_sequence<int, kMostRows - kLeastSharingRows + 1>());
  const Index count = std::ssize(tables.rows);
  for (Index r = 0, height = 0; r < count; r += height) {
    height = next_tile(count - r, kMostRows);
    for (const Column& column : tables.columns)
      kTiles[height - kLeastSharingRows](tables.steps, work, &tables.rows[r], column);
  }
}

template <class Ops>
void lanewise_kernel(const Tables& tables, const Work& work) {
  const Addresses at = work.at;
  const bool accumulate = work.accumulate;
  const std::span steps = tables.steps;
  const std::span rows = tables.rows;
  const std::span columns = tables.columns;
  const std::size_t whole = columns.size() / kSums * kSums;
  for (std::size_t first = 0; first < rows.size(); first += kSums) {
    const std::span some = rows.subspan(first, std::min<std::size_t>(kSums, rows.size() - first));
    for (const Offsets& row : some) {
      for (std::size_t c = 0; c < whole; c += kSums)
        multiply_lanes<Ops, kSums>(steps, at, &row, &columns[c], accumulate);
    }
    for (const Column& column : columns.subspan(whole)) {
      if (some.size() == kSums) {
        multiply_lanes<Ops, kSums, true>(steps, at, some.data(), &column, accumulate);
        continue;
      }
      for (const Offsets& row : some) multiply_lanes<Ops, 1>(steps, at, &row, &column, accumulate);
    }
  }
}

// Sums for kSums rows, or for one row in kSums interleaved parts.
template <class Ops, int kRows, bool kRhsHasLanes>
HWY_INLINE void dot_rows(const Tables& tables, const Work& work, const Offsets* rows) {
  constexpr int kParts = kSums / kRows;
  constexpr Index kBytes = Ops::kLanes * Ops::kOperandBytes;
  const Index end = tables.whole_vectors * kBytes;
  const std::span rests = tables.columns;
  Addresses at[kRows];
  typename Ops::Vector constants[kRows];
  typename Ops::Sum sums[kSums];
  EINLOOM_UNROLL for (auto& sum : sums) sum = Ops::start(nullptr);
  EINLOOM_UNROLL for (int r = 0; r < kRows; ++r) {
    at[r] = work.at + rows[r];
    // Rows of a few vectors end before the hardware's prefetcher gets ahead of them.
    if (end <= kShortRowBytes) {
      for (Index i = 0; i <= end; i += kBytes) __builtin_prefetch(at[r].lhs + kPrefetchBytes + i);
    }
    if constexpr (!kRhsHasLanes) constants[r] = Ops::repeat(at[r].rhs);
  }

  for (const Step step : tables.steps) {
    // Where only some lanes count, both sides are cleared: zero times an infinity would be NaN.
    const auto add = [&](int s, int r, Index i, auto... lanes) HWY_ATTR {
      auto lhs = Ops::load(at[r].lhs + step.lhs + i);
      auto rhs = kRhsHasLanes ? Ops::load(at[r].rhs + step.rhs + i) : constants[r];
      ((lhs = Ops::keep(lhs, lanes), rhs = Ops::keep(rhs, lanes)), ...);
      sums[s] = Ops::multiply_add(Ops::factor(lhs), rhs, sums[s]);
    };
    Index i = 0;
    for (; i + kParts * kBytes <= end; i += kParts * kBytes) {
      EINLOOM_UNROLL for (int s = 0; s < kSums; ++s) add(s, s % kRows, i + s / kRows * kBytes);
    }
    for (; kParts > 1 && i < end; i += kBytes) add(1, 0, i);
    if (rests.empty()) continue;
    EINLOOM_UNROLL for (int r = 0; r < kRows; ++r) add(r, r, rests[0].offset[kLhs], rests[0].lanes);
  }

  auto totals = Ops::totals(Ops::finish(sums[0]), Ops::finish(sums[1]), Ops::finish(sums[2]),
                            Ops::finish(sums[3]));
  if constexpr (kRows == 1) totals[0] = (totals[0] + totals[1]) + (totals[2] + totals[3]);
  const bool accumulate = work.accumulate;
  EINLOOM_UNROLL for (int r = 0; r < kRows; ++r) {
    ScalarArithmetic<typename Ops::Element>::store(totals[r], at[r].out, 1, accumulate);
  }
}

template <class Ops, bool kRhsHasLanes>
HWY_FLATTEN void dot_kernel(const Tables& tables, const Work& work) {
  const std::span rows = tables.rows;
  std::size_t r = 0;
  for (; r + kSums <= rows.size(); r += kSums) {
    dot_rows<Ops, kSums, kRhsHasLanes>(tables, work, &rows[r]);
  }
  for (; r < rows.size(); ++r) dot_rows<Ops, 1, kRhsHasLanes>(tables, work, &rows[r]);
}

template <class T>
void scalar_kernel(const Tables& tables, const Work& work) {
  const std::span steps = tables.steps;
  const Column only{};
  for (const Offsets& row : tables.rows) {
    multiply_lanes<ScalarArithmetic<T>, 1>(steps, work.at, &row, &only, work.accumulate);
  }
}

template <class Ops>
constexpr Kernels products_of(DType operand) {
  Kernels kernels{.operand = operand,
                  .sum = dtype_of<typename Ops::Element>(),
                  .lanes = Ops::kLanes,
                  .tile_rows = Ops::kTileRows,
                  .tile_columns = Ops::kTileColumns,
                  .cycles = Ops::kCycles,
                  .tile = tile_kernel<Ops>,
                  .lanewise = lanewise_kernel<Ops>,
                  .dot = dot_kernel<Ops, true>};
  if constexpr (std::is_floating_point_v<typename Ops::Element> && Ops::kLanes > 1)
    kernels.shared_lanewise = shared_lanewise_kernel<Ops>;
  return kernels;
}

template <class T>
constexpr Kernels kKernels = [] {
  Kernels kernels = products_of<Arithmetic<T>>(dtype_of<T>());
  kernels.scaled_sum = dot_kernel<Arithmetic<T>, false>;
  kernels.scalar = scalar_kernel<T>;
  return kernels;
}();

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
template <DType kType, class Half>
constexpr Kernels kWideningKernels = products_of<WideningArithmetic<Half>>(kType);
#endif

}  // namespace

const Kernels* find_widening_kernels([[maybe_unused]] DType operand) {
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  if (operand == DType::Float16) return &kWideningKernels<DType::Float16, hwy::float16_t>;
  if (operand == DType::BFloat16) return &kWideningKernels<DType::BFloat16, hwy::bfloat16_t>;
#endif
  return nullptr;
}

const Kernels* find_kernels(DType sum) {
  if (sum == DType::Float32) return &kKernels<float>;
  if (sum == DType::Float64) return &kKernels<double>;
  if (sum == DType::Complex64) return &kKernels<std::complex<float>>;
  if (sum == DType::Complex128) return &kKernels<std::complex<double>>;
  return sum == DType::UInt32 ? &kKernels<std::uint32_t> : &kKernels<std::uint64_t>;
}

}  // namespace einloom::cpu::contract::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::contract {

HWY_EXPORT(find_kernels);
HWY_EXPORT(find_widening_kernels);

const Kernels& kernels_for(DType sum) { return *HWY_DYNAMIC_DISPATCH(find_kernels)(sum); }

const Kernels* widening_kernels_for(DType operand) {
  return HWY_DYNAMIC_DISPATCH(find_widening_kernels)(operand);
}

}  // namespace einloom::cpu::contract
#endif
