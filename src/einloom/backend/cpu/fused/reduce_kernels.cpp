// Kernels that reduce the rows or the columns of a tile.

#include "einloom/backend/cpu/fused/kernels.h"
#include "einloom/prim/scalar_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/fused/reduce_kernels.cpp"
#include <hwy/foreach_target.h>

#include "einloom/backend/cpu/fused/real_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::fused::HWY_NAMESPACE {
namespace {

using enum ScalarFunction;

template <class T>
using Total = std::conditional_t<HalfElement<T>, float, T>;

/// For integers, the compiler may reorder this and so vectorises it.
template <ScalarFunction F, class T, class In>
HWY_INLINE T fold(T total, const In* values, Index count) {
  for (Index i = 0; i < count; ++i)
    total = scalar_math::evaluate<F>(total, static_cast<T>(values[i]));
  return total;
}

template <ScalarFunction F, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (F == Add) return a + b;
  return F == Maximum ? hn::Max(a, b) : hn::Min(a, b);
}

/// Max and Min may drop a NaN, so a sum of the same values is kept as a witness. That is faster
/// than passing NaNs along, or testing for them.
template <ScalarFunction F, class V>
struct Running {
  V total;
  V witness = splat<V>(0);

  HWY_INLINE void absorb(V values) {
    total = combine<F>(total, values);
    if constexpr (F != Add) witness += values;
  }
  HWY_INLINE void absorb(const Running& other) {
    total = combine<F>(total, other.total);
    if constexpr (F != Add) witness += other.witness;
  }
  /// Infinities of both signs make it so too.
  HWY_INLINE bool may_have_dropped_nan() const {
    return F != Add && !hn::AllFalse(Tag<Lane<V>>(), hn::IsNaN(witness));
  }
};

/// Combines whole vectors, in four chains to hide the latency.
template <ScalarFunction F, class In, class V>
HWY_INLINE Running<F, V> fold_vectors(V identity, const In* values, Index count) {
  constexpr Index kChains = 4;
  constexpr Index kStep = kLanes<Lane<V>>;
  Running<F, V> all{identity};
  Index i = 0;
  if (count >= kChains * kStep) {
    std::array<Running<F, V>, kChains> chains{all, all, all, all};
    for (; i + kChains * kStep <= count; i += kChains * kStep) {
      for (Index k = 0; k < kChains; ++k) chains[k].absorb(load_floats(values + i + k * kStep));
    }
    chains[0].absorb(chains[1]);
    chains[2].absorb(chains[3]);
    chains[0].absorb(chains[2]);
    all = chains[0];
  }
  for (; i < count; i += kStep) all.absorb(load_floats(values + i));
  return all;
}

template <class In>
HWY_NOINLINE bool has_nan(const In* values, Index count) {
  Index found = 0;
  for (Index i = 0; i < count; ++i) found += std::isnan(static_cast<Total<In>>(values[i]));
  return found > 0;
}

template <ScalarFunction F, class In, std::floating_point T = Total<In>>
HWY_INLINE T reduce(const In* values, Index count) {
  const Tag<T> d;
  const auto identity = splat<Vector<T>>(F == Add ? 0 : (F == Maximum ? -kInfinity : kInfinity));
  const Index rest = count % kLanes<T>;
  const In* tail = values + count - rest;
  Running<F, Vector<T>> all = fold_vectors<F>(identity, values, count - rest);
  if (kHasMaskedMemory && rest > 0) {
    const Vector<T> last = load_floats(tail, rest);
    all.absorb(Running<F, Vector<T>>{hn::IfThenElse(hn::FirstN(d, rest), last, identity), last});
  }
  if (all.may_have_dropped_nan() && has_nan(values, count)) return static_cast<T>(kNaN);
  Vector<T> total = all.total;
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
    hn::StoreU(fold_vectors<F>(splat<Vector<T>>(0), parts, 2 * (count - rest)).total, Tag<T>(),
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

template <ScalarFunction F, class In>
void fold_rows(void* totals, const void* const* rows, Index columns) {
  using T = Total<In>;
  const Tag<T> d;
  std::array<const In*, kFoldedRows> from;
  for (Index row = 0; row < kFoldedRows; ++row) from[row] = static_cast<const In*>(rows[row]);
  T* to = static_cast<T*>(totals);
  Index i = 0;
  for (; i + kLanes<T> <= columns; i += kLanes<T>) {
    Vector<T> total = hn::LoadU(d, to + i);
    auto saw_nan = hn::IsNaN(total);
    for (const In* row : from) {
      const Vector<T> values = load_floats(row + i);
      if (F != Add) saw_nan = hn::Or(saw_nan, hn::IsNaN(values));
      total = combine<F>(total, values);
    }
    if (F != Add) total = hn::IfThenElse(saw_nan, splat<Vector<T>>(kNaN), total);
    hn::StoreU(total, d, to + i);
  }
  for (; i < columns; ++i) {
    for (const In* row : from) to[i] = fold<F>(to[i], row + i, 1);
  }
}

template <class T>
FoldFunction fold_function(Combiner combiner) {
  if (combiner == Combiner::Sum) return fold_rows<Add, T>;
  return combiner == Combiner::Max ? fold_rows<Maximum, T> : fold_rows<Minimum, T>;
}

template <ScalarFunction F, class T>
void reduce_rows(void* out, const void* in, Index row_stride, Index rows, Index columns) {
  if constexpr (std::is_same_v<T, float>) {
    if (columns >= 2 && columns <= 4 && row_stride == columns && out != in) {
      constexpr std::array kByColumns{reduce_short_rows<F, 2, T>, reduce_short_rows<F, 3, T>,
                                      reduce_short_rows<F, 4, T>};
      return kByColumns[columns - 2](static_cast<T*>(out), static_cast<const T*>(in), rows);
    }
  }
  for (Index row = 0; row < rows; ++row) {
    static_cast<Total<T>*>(out)[row] =
        reduce<F>(static_cast<const T*>(in) + row * row_stride, columns);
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
    } else {
      if (combiner == Combiner::Sum) {
        if constexpr (std::is_integral_v<T>) {
          return reduce_rows<Add, std::make_unsigned_t<T>>;
        } else {
          return reduce_rows<Add, T>;
        }
      }
      return combiner == Combiner::Max ? reduce_rows<Maximum, T> : reduce_rows<Minimum, T>;
    }
  }
};

}  // namespace

ReduceFunction find_reduce_function(Combiner combiner, DType dtype) {
  return visit_dtype(dtype, ReduceFinder{combiner});
}

FoldFunction find_fold_function(Combiner combiner, DType dtype) {
  if (dtype == DType::Float32) return fold_function<float>(combiner);
  if (dtype == DType::Float64) return fold_function<double>(combiner);
  return dtype == DType::Float16 ? fold_function<Float16>(combiner)
                                 : fold_function<BFloat16>(combiner);
}

}  // namespace einloom::cpu::fused::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::fused {

HWY_EXPORT(find_reduce_function);
HWY_EXPORT(find_fold_function);

ReduceFunction find_reduce_kernel(Combiner combiner, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_reduce_function)(combiner, dtype);
}

FoldFunction find_fold_kernel(Combiner combiner, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_fold_function)(combiner, dtype);
}

}  // namespace einloom::cpu::fused
#endif
