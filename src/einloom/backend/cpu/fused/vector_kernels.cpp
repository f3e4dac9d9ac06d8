// The functions of floats and complex numbers that have hand-written vector code.

#include "einloom/backend/cpu/fused/kernels.h"
#include "einloom/prim/scalar_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/fused/vector_kernels.cpp"
#include <hwy/foreach_target.h>

#include "einloom/backend/cpu/fused/complex_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::fused::HWY_NAMESPACE {
namespace {

using enum ScalarFunction;
using scalar_math::Undefined;

template <class V>
HWY_INLINE V sign(V x) {
  const V zero_or_nan = hn::IfThenElseZero(hn::IsNaN(x), x);
  return hn::IfThenElse(hn::Abs(x) > splat<V>(0), hn::CopySign(splat<V>(1), x), zero_or_nan);
}

/// Sin, Cos or Tan.
template <ScalarFunction F, class V>
HWY_INLINE V trigonometric(V x) {
  const auto [sine, cosine] = sin_cos(x);
  const V result = F == Tan ? sine / cosine : (F == Sin ? sine : cosine);
  return patch_rare_lanes<F>(result, is_small_angle(x), x, x);
}

/// FloorDiv or Mod. While the quotient is a small integer, one FMA gives the remainder.
template <ScalarFunction F, class V>
HWY_INLINE V floor_divide(V a, V b) {
  const V rounded = hn::Floor(a / b);
  const V excess = hn::NegMulAdd(rounded, b, a) * hn::CopySign(splat<V>(1), b);
  const V quotient = hn::IfThenElse(excess < splat<V>(0), rounded - splat<V>(1), rounded);
  const V result = F == Mod ? hn::CopySign(hn::NegMulAdd(quotient, b, a), b) : quotient;
  const auto small = hn::Abs(rounded) < splat<V>(0.125 / Limits<V>::epsilon());
  return patch_rare_lanes<F>(result, hn::And(small, hn::IsFinite(b)), a, b);
}

// clang-format off
template <ScalarFunction F, class V>
HWY_INLINE auto compute(V a, V b) {
  if constexpr (F == Add) return a + b;
  else if constexpr (F == Subtract) return a - b;
  else if constexpr (F == Multiply) return a * b;
  else if constexpr (F == Divide) return a / b;
  else if constexpr (F == Maximum) return maximum(a, b);
  else if constexpr (F == Minimum) return minimum(a, b);
  else if constexpr (F == Negative) return hn::Neg(a);
  else if constexpr (F == Abs) return hn::Abs(a);
  else if constexpr (F == Sign) return sign(a);
  else if constexpr (F == Sqrt) return hn::Sqrt(a);
  else if constexpr (F == Rsqrt) return splat<V>(1) / hn::Sqrt(a);
  else if constexpr (F == Floor) return hn::Floor(a);
  else if constexpr (F == Ceil) return hn::Ceil(a);
  else if constexpr (F == Round) return hn::Round(a);
  else if constexpr (F == FloorDiv || F == Mod) return floor_divide<F>(a, b);
  else if constexpr (F == Exp) return exp(a);
  else if constexpr (F == Expm1) return expm1(a);
  else if constexpr (F == Log) return log(a);
  else if constexpr (F == Log1p) return log1p(a);
  else if constexpr (F == Pow) return pow(a, b, precise_log(hn::Abs(a)));
  else if constexpr (F == Tanh) return tanh(a);
  else if constexpr (F == Sigmoid) return sigmoid(a);
  else if constexpr (F == Sin || F == Cos || F == Tan) return trigonometric<F>(a);
  else if constexpr (F == Atan2) return atan2(a, b);
  else if constexpr (F == Erf) return erf(a);
  else if constexpr (F == ErfInv) return erf_inverse(a);
  else return Undefined{};
}

template <ScalarFunction F, class V>
HWY_INLINE auto compute(ComplexVector<V> a, ComplexVector<V> b) {
  using Z = ComplexVector<V>;
  if constexpr (F == Add) return Z{a.real + b.real, a.imag + b.imag};
  else if constexpr (F == Subtract) return Z{a.real - b.real, a.imag - b.imag};
  else if constexpr (F == Multiply) return multiply(a, b);
  else if constexpr (F == Divide) return divide(a, b);
  else if constexpr (F == Abs) return Z{modulus(a), splat<V>(0)};
  else if constexpr (F == Sign) return complex_sign(a);
  else if constexpr (F == Sqrt) return complex_sqrt(a);
  else if constexpr (F == Exp) return complex_exp(a);
  else if constexpr (F == Log) return complex_log(a);
  else if constexpr (F == Pow) return complex_pow(a, b);
  else if constexpr (F == Sin || F == Cos || F == Tan || F == Tanh) return complex_trigonometric<F>(a);
  else return Undefined{};
}
// clang-format on

/// Walks an operand one vector at a time, or stays on a uniform one.
template <class T>
struct Cursor {
  const T* at;
  Index step;

  Cursor(const void* data, unsigned uniform, Index lanes)
      : at(static_cast<const T*>(data)), step(uniform != 0 ? 0 : lanes) {}
  const T* next() { return std::exchange(at, at + step); }
};

/// Pow is one chain of dependent steps, too long for the processor to overlap with the next
/// vector's. This runs its two halves in turn over whole blocks, and returns how far it got.
template <class T>
HWY_INLINE Index pow_blocks(T* to, Cursor<T>& x, Cursor<T>& y, Index count) {
  constexpr Index kVectors = 16;
  const Tag<T> d;
  Index done = 0;
  while (done + kVectors * kLanes<T> <= count) {
    Pair<Vector<T>> logarithms[kVectors];
    Cursor<T> ahead = x;

    for (auto& logarithm : logarithms) logarithm = precise_log(hn::Abs(hn::LoadU(d, ahead.next())));
    for (const auto& logarithm : logarithms) {
      hn::StoreU(pow(hn::LoadU(d, x.next()), hn::LoadU(d, y.next()), logarithm), d, to + done);
      done += kLanes<T>;
    }
  }
  return done;
}

template <ScalarFunction F, class T>
void map_real(void* out, const void* a, const void* b, const void*, Index count, unsigned uniform) {
  const Tag<T> d;
  Cursor<T> x(a, uniform & 1U, kLanes<T>);
  Cursor<T> y(b, uniform & 2U, kLanes<T>);
  T* to = static_cast<T*>(out);
  if constexpr (F == Pow) {
    const Index done = pow_blocks(to, x, y, count);
    to += done;
    count -= done;
  }
  for (; count >= kLanes<T>; count -= kLanes<T>, to += kLanes<T>) {
    hn::StoreU(compute<F>(hn::LoadU(d, x.next()), hn::LoadU(d, y.next())), d, to);
  }
  if (count > 0) {
    store_first(compute<F>(load_first(x.at, count), load_first(y.at, count)), to, count);
  }
}

template <class T>
HWY_INLINE ComplexVector<Vector<T>> load_complex(const std::complex<T>* from) {
  ComplexVector<Vector<T>> z;
  hn::LoadInterleaved2(Tag<T>(), reinterpret_cast<const T*>(from), z.real, z.imag);
  return z;
}

/// As map_real, on whole vectors only.
template <ScalarFunction F, class T, class Result>
HWY_NOINLINE void map_complex_vectors(Result* to, Cursor<std::complex<T>> x,
                                      Cursor<std::complex<T>> y, Index count) {
  constexpr bool kAlwaysRight = F == Add || F == Subtract || F == Multiply;
  const Tag<T> d;
  for (const Result* end = to + count; to != end; to += kLanes<T>) {
    const std::complex<T>* a = x.next();
    const std::complex<T>* b = y.next();
    const auto [real, imag] = compute<F>(load_complex(a), load_complex(b));
    if (!kAlwaysRight && !hn::AllTrue(d, hn::IsFinite(real + imag))) {
      T parts[2][kLanes<T>];
      hn::StoreU(real, d, parts[0]);
      hn::StoreU(imag, d, parts[1]);
      for (Index i = 0; i < kLanes<T>; ++i) {
        to[i] = std::isfinite(parts[0][i] + parts[1][i])
                    ? convert_element<Result>(std::complex<T>(parts[0][i], parts[1][i]))
                    : scalar_math::evaluate<F>(a[i], b[i]);
      }
    } else if constexpr (ComplexElement<Result>) {
      hn::StoreInterleaved2(real, imag, d, reinterpret_cast<T*>(to));
    } else {
      hn::StoreU(real, d, to);
    }
  }
}

template <ScalarFunction F, class T>
void map_complex(void* out, const void* a, const void* b, const void*, Index count,
                 unsigned uniform) {
  using Z = std::complex<T>;
  using Result = scalar_math::Result<F, Z>;
  const Cursor<Z> x(a, uniform & 1U, kLanes<T>);
  const Cursor<Z> y(b, uniform & 2U, kLanes<T>);
  const Index vectors = count / kLanes<T>;
  const Index rest = count % kLanes<T>;
  map_complex_vectors<F>(static_cast<Result*>(out), x, y, count - rest);
  if (rest == 0) return;
  Z padded[2][kLanes<T>];
  for (Index i = 0; i < kLanes<T>; ++i) {
    padded[0][i] = x.at[vectors * x.step + std::min(i, rest - 1)];
    padded[1][i] = y.at[vectors * y.step + std::min(i, rest - 1)];
  }
  Result results[kLanes<T>];
  map_complex_vectors<F, T>(results, {padded[0], 0, 0}, {padded[1], 0, 0}, kLanes<T>);
  std::copy_n(results, rest, static_cast<Result*>(out) + count - rest);
}

template <class T>
struct Finder {
  bool complex;

  template <ScalarFunction F>
  MapFunction operator()() const {
    using Z = ComplexVector<Vector<T>>;
    if constexpr (!std::is_same_v<decltype(compute<F>(Z{}, Z{})), Undefined>) {
      if (complex) return map_complex<F, T>;
    }
    if constexpr (!std::is_same_v<decltype(compute<F>(Vector<T>{}, Vector<T>{})), Undefined>) {
      if (!complex) return map_real<F, T>;
    }
    return nullptr;
  }
};

template <class T>
MapFunction find_for_part(ScalarFunction function, bool complex) {
  static_assert(kLanes<T> <= kUniformCopies);
  // The portable target has no FMA, and does as well with the plain loops.
  if constexpr (HWY_NATIVE_FMA != 0)
    return scalar_math::visit_function(function, Finder<T>{complex});
  return nullptr;
}

}  // namespace

MapFunction find_vector_function(ScalarFunction function, DType operand) {
  const bool complex = is_complex(operand);
  if (real_type(operand) == DType::Float32) return find_for_part<float>(function, complex);
  if (real_type(operand) == DType::Float64) return find_for_part<double>(function, complex);
  return nullptr;
}

}  // namespace einloom::cpu::fused::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::fused {

HWY_EXPORT(find_vector_function);

MapKernel find_vector_kernel(ScalarFunction function, DType operand) {
  return {HWY_DYNAMIC_DISPATCH(find_vector_function)(function, operand), true};
}

}  // namespace einloom::cpu::fused
#endif
