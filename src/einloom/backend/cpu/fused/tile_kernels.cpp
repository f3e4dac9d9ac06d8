// Kernels that copy a tile or reduce its rows.

#include <bit>
#include <cstdlib>

#include "einloom/backend/cpu/fused/kernels.h"
#include "einloom/prim/scalar_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/fused/tile_kernels.cpp"
#include <hwy/foreach_target.h>

#include "einloom/backend/cpu/fused/real_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::fused::HWY_NAMESPACE {
namespace {

using enum ScalarFunction;

template <class T>
void copy_elements(void* out, TileStrides out_strides, const void* in, TileStrides in_strides,
                   Index rows, Index columns) {
  for (Index row = 0; row < rows; ++row) {
    T* to = static_cast<T*>(out) + row * out_strides.row;
    const T* from = static_cast<const T*>(in) + row * in_strides.row;
#pragma GCC unroll 4
    for (Index i = 0; i < columns; ++i) to[i * out_strides.column] = from[i * in_strides.column];
  }
}

/// With a fixed stride, the compiler vectorises the copy.
template <class T>
void copy_every_other(T* HWY_RESTRICT to, const T* HWY_RESTRICT from, Index count) {
  for (Index i = 0; i < count; ++i) to[i] = from[2 * i];
}

/// Copies contiguous rows, or else fills each with one value.
template <class T, bool Fill>
void copy_rows(T* to, Index to_stride, const T* from, Index from_stride, Index rows,
               Index columns) {
  const Tag<T> d;
  const Index rest = columns % kLanes<T>;
  const Index whole = columns - rest;
  // Rows of a vector or two are too short for an inner loop.
  if (columns <= 2 * kLanes<T> && (rest == 0 || kHasMaskedMemory)) {
    for (Index i = 0; i < columns; i += kLanes<T>) {
      const Index count = std::min(kLanes<T>, columns - i);
#pragma GCC unroll 4
      for (Index row = 0; row < rows; ++row) {
        const T* source = from + row * from_stride;
        T* target = to + row * to_stride + i;
        if (count == kLanes<T>) {
          hn::StoreU(Fill ? hn::Set(d, *source) : hn::LoadU(d, source + i), d, target);
        } else {
          store_first(Fill ? hn::Set(d, *source) : load_first(source + i, count), target, count);
        }
      }
    }
    return;
  }
  for (Index row = 0; row < rows; ++row, to += to_stride, from += from_stride) {
    const Vector<T> first = hn::Set(d, *from);
    for (Index i = 0; i < whole; i += kLanes<T>) {
      hn::StoreU(Fill ? first : hn::LoadU(d, from + i), d, to + i);
    }
    if (rest == 0) continue;
    if constexpr (kHasMaskedMemory) {
      store_first(Fill ? first : load_first(from + whole, rest), to + whole, rest);
    } else if (const Index last = columns - kLanes<T>; last > 0) {
      hn::StoreU(Fill ? first : hn::LoadU(d, from + last), d, to + last);
    } else {
      copy_elements<T>(to, {0, 1}, from, {0, Fill ? 0 : 1}, 1, rest);
    }
  }
}

/// to[row][column] = from[column][row], in squares whose sides are 16 bytes.
template <class T>
void transpose(T* to, Index to_stride, const T* from, Index from_stride, Index rows,
               Index columns) {
  Index whole_rows = 0;
  Index whole_columns = 0;
#if HWY_TARGET != HWY_SCALAR
  constexpr Index kSide = 16 / sizeof(T);
  const hn::FixedTag<T, kSide> d;
  whole_rows = rows - rows % kSide;
  whole_columns = columns - columns % kSide;
  for (Index column = 0; column < whole_columns; column += kSide) {
    for (Index row = 0; row < whole_rows; row += kSide) {
      std::array<hn::Vec<decltype(d)>, kSide> square;
      for (Index i = 0; i < kSide; ++i)
        square[i] = hn::LoadU(d, from + (column + i) * from_stride + row);
#pragma GCC unroll 4
      for (Index round = 1; round < kSide; round *= 2) {
        const auto old = square;
        for (Index i = 0; i < kSide / 2; ++i) {
          square[2 * i] = hn::InterleaveLower(d, old[i], old[i + kSide / 2]);
          square[2 * i + 1] = hn::InterleaveUpper(d, old[i], old[i + kSide / 2]);
        }
      }
      for (Index i = 0; i < kSide; ++i)
        hn::StoreU(square[i], d, to + (row + i) * to_stride + column);
    }
  }
#endif
  copy_elements<T>(to + whole_rows * to_stride, {to_stride, 1}, from + whole_rows, {1, from_stride},
                   rows - whole_rows, columns);
  copy_elements<T>(to + whole_columns, {1, to_stride}, from + whole_columns * from_stride,
                   {from_stride, 1}, columns - whole_columns, whole_rows);
}

template <class T>
void copy(void* out, TileStrides out_strides, const void* in, TileStrides in_strides, Index rows,
          Index columns) {
  // These two are done for each row of many loops.
  if (rows == 1 && columns == 1) {
    *static_cast<T*>(out) = *static_cast<const T*>(in);
    return;
  }
  if (rows == 1 && columns == kUniformCopies && in_strides.column == 0 && out_strides.column == 1) {
    std::fill_n(static_cast<T*>(out), kUniformCopies, T{*static_cast<const T*>(in)});
    return;
  }
  if (rows > 1 && out_strides.row == 1 && (out_strides.column != 1 || columns == 1)) {
    std::swap(rows, columns);
    std::swap(out_strides.row, out_strides.column);
    std::swap(in_strides.row, in_strides.column);
  }
  T* to = static_cast<T*>(out);
  const T* from = static_cast<const T*>(in);
  const bool dense = out_strides.column == 1;
  if (dense && in_strides.column == 1) {
    copy_rows<T, false>(to, out_strides.row, from, in_strides.row, rows, columns);
  } else if (dense && in_strides.column == 0) {
    copy_rows<T, true>(to, out_strides.row, from, in_strides.row, rows, columns);
  } else if (dense && in_strides.row == 1) {
    transpose(to, out_strides.row, from, in_strides.column, rows, columns);
  } else if (dense && in_strides.column == 2) {
    for (Index row = 0; row < rows; ++row) {
      copy_every_other(to + row * out_strides.row, from + row * in_strides.row, columns);
    }
  } else {
    copy_elements<T>(out, out_strides, in, in_strides, rows, columns);
  }
}

/// For integers, the compiler may reorder this and so vectorises it.
template <ScalarFunction F, class T>
HWY_INLINE T fold(T total, const T* values, Index count) {
  for (Index i = 0; i < count; ++i) total = scalar_math::evaluate<F>(total, values[i]);
  return total;
}

template <ScalarFunction F, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (F == Add) return a + b;
  return F == Maximum ? hn::Max(a, b) : hn::Min(a, b);
}

template <ScalarFunction F, class V, class Mask>
HWY_INLINE V absorb(V total, V values, Mask& saw_nan) {
  if constexpr (F != Add) saw_nan = hn::Or(saw_nan, hn::IsNaN(values));
  return combine<F>(total, values);
}

/// Combines whole vectors, in four chains to hide the latency. Max and Min may drop a NaN, so they
/// note it apart, which is faster than passing it along.
template <ScalarFunction F, class T, class Mask>
HWY_INLINE Vector<T> fold_vectors(Vector<T> total, const T* values, Index count, Mask& saw_nan) {
  const Tag<T> d;
  constexpr Index kChains = 4;
  Index i = 0;
  if (count >= kChains * kLanes<T>) {
    std::array<Vector<T>, kChains> chains{total, total, total, total};
    for (; i + kChains * kLanes<T> <= count; i += kChains * kLanes<T>) {
      for (Index k = 0; k < kChains; ++k) {
        chains[k] = absorb<F>(chains[k], hn::LoadU(d, values + i + k * kLanes<T>), saw_nan);
      }
    }
    total = combine<F>(combine<F>(chains[0], chains[1]), combine<F>(chains[2], chains[3]));
  }
  for (; i < count; i += kLanes<T>) total = absorb<F>(total, hn::LoadU(d, values + i), saw_nan);
  return total;
}

template <ScalarFunction F, std::floating_point T>
HWY_INLINE T reduce(const T* values, Index count) {
  const Tag<T> d;
  const auto identity = splat<Vector<T>>(F == Add ? 0 : (F == Maximum ? -kInfinity : kInfinity));
  const Index rest = count % kLanes<T>;
  const T* tail = values + count - rest;
  auto saw_nan = hn::IsNaN(identity);
  Vector<T> total = fold_vectors<F>(identity, values, count - rest, saw_nan);
  if (kHasMaskedMemory && rest > 0) {
    total = absorb<F>(total, hn::IfThenElse(hn::FirstN(d, rest), load_first(tail, rest), identity),
                      saw_nan);
  }
  if (F != Add && !hn::AllFalse(d, saw_nan)) return static_cast<T>(kNaN);
  total = F == Add ? hn::SumOfLanes(d, total)
                   : (F == Maximum ? hn::MaxOfLanes(d, total) : hn::MinOfLanes(d, total));
  return fold<F>(hn::GetLane(total), tail, kHasMaskedMemory ? 0 : rest);
}

template <ScalarFunction F, class T>
HWY_INLINE std::complex<T> reduce(const std::complex<T>* values, Index count) {
  constexpr Index kPerVector = kLanes<T> / 2;
  if constexpr (kPerVector == 0) {
    return fold<F>(std::complex<T>{}, values, count);
  } else {
    const Index rest = count % kPerVector;
    std::complex<T> lanes[kPerVector];
    const auto* parts = reinterpret_cast<const T*>(values);
    auto unused = hn::FirstN(Tag<T>(), 0);
    hn::StoreU(fold_vectors<F>(splat<Vector<T>>(0), parts, 2 * (count - rest), unused), Tag<T>(),
               reinterpret_cast<T*>(lanes));
    return fold<F>(fold<F>(std::complex<T>{}, lanes, kPerVector), values + count - rest, rest);
  }
}

template <ScalarFunction F, std::integral T>
HWY_INLINE T reduce(const T* values, Index count) {
  return fold<F>(F == Add ? T{0} : *values, values, count);
}

/// The compiler vectorises this across the rows.
template <ScalarFunction F, Index kColumns, class T>
void reduce_short_rows(T* HWY_RESTRICT out, const T* HWY_RESTRICT in, Index rows) {
  for (Index row = 0; row < rows; ++row, in += kColumns) {
    out[row] = fold<F>(in[0], in + 1, kColumns - 1);
  }
}

template <ScalarFunction F, class T>
void fold_rows(void* totals, const void* const* rows, Index columns) {
  const Tag<T> d;
  std::array<const T*, kFoldedRows> from;
  for (Index row = 0; row < kFoldedRows; ++row) from[row] = static_cast<const T*>(rows[row]);
  T* to = static_cast<T*>(totals);
  Index i = 0;
  for (; i + kLanes<T> <= columns; i += kLanes<T>) {
    Vector<T> total = hn::LoadU(d, to + i);
    auto saw_nan = hn::IsNaN(total);
    for (const T* row : from) total = absorb<F>(total, hn::LoadU(d, row + i), saw_nan);
    if (F != Add) total = hn::IfThenElse(saw_nan, splat<Vector<T>>(kNaN), total);
    hn::StoreU(total, d, to + i);
  }
  for (; i < columns; ++i) {
    for (const T* row : from) to[i] = scalar_math::evaluate<F>(to[i], row[i]);
  }
}

template <class T>
FoldFunction fold_function(Combiner combiner) {
  if (combiner == Combiner::Sum) return fold_rows<Add, T>;
  return combiner == Combiner::Max ? fold_rows<Maximum, T> : fold_rows<Minimum, T>;
}

template <ScalarFunction F, class T>
void reduce_rows(void* out, const void* in, Index rows, Index columns) {
  if constexpr (std::is_same_v<T, float>) {
    if (columns >= 2 && columns <= 4) {
      constexpr std::array kByColumns{reduce_short_rows<F, 2, T>, reduce_short_rows<F, 3, T>,
                                      reduce_short_rows<F, 4, T>};
      return kByColumns[columns - 2](static_cast<T*>(out), static_cast<const T*>(in), rows);
    }
  }
  for (Index row = 0; row < rows; ++row) {
    static_cast<T*>(out)[row] = reduce<F>(static_cast<const T*>(in) + row * columns, columns);
  }
}

struct ReduceFinder {
  Combiner combiner;

  template <class T>
  ReduceFunction operator()(T) const {
    if constexpr (std::is_same_v<T, bool>) {
      return ReduceFinder{combiner == Combiner::Sum ? Combiner::Max : combiner}(std::uint8_t{});
    } else if constexpr (ComplexElement<T>) {
      return reduce_rows<Add, T>;
    } else if constexpr (!HalfElement<T>) {
      if (combiner == Combiner::Sum) {
        if constexpr (std::is_integral_v<T>) {
          return reduce_rows<Add, std::make_unsigned_t<T>>;
        } else {
          return reduce_rows<Add, T>;
        }
      }
      return combiner == Combiner::Max ? reduce_rows<Maximum, T> : reduce_rows<Minimum, T>;
    }
    return nullptr;
  }
};

}  // namespace

CopyFunction find_copy_function(int element_bytes) {
  constexpr std::array kByWidth{copy<std::uint8_t>, copy<std::uint16_t>, copy<std::uint32_t>,
                                copy<std::uint64_t>, copy_elements<std::array<std::uint64_t, 2>>};
  return kByWidth[std::countr_zero(static_cast<unsigned>(element_bytes))];
}

ReduceFunction find_reduce_function(Combiner combiner, DType dtype) {
  return visit_dtype(dtype, ReduceFinder{combiner});
}

FoldFunction find_fold_function(Combiner combiner, DType dtype) {
  if (dtype == DType::Float32) return fold_function<float>(combiner);
  return dtype == DType::Float64 ? fold_function<double>(combiner) : nullptr;
}

}  // namespace einloom::cpu::fused::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::fused {

HWY_EXPORT(find_copy_function);
HWY_EXPORT(find_reduce_function);
HWY_EXPORT(find_fold_function);

CopyFunction find_copy_kernel(int element_bytes) {
  return HWY_DYNAMIC_DISPATCH(find_copy_function)(element_bytes);
}

ReduceFunction find_reduce_kernel(Combiner combiner, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_reduce_function)(combiner, dtype);
}

FoldFunction find_fold_kernel(Combiner combiner, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_fold_function)(combiner, dtype);
}

}  // namespace einloom::cpu::fused
#endif
