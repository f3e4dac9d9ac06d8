// Functions of complex vectors, held as their real and imaginary parts. They are right wherever the
// result is finite; the caller recomputes the other lanes. Included once per Highway target.

#if defined(EINLOOM_FUSED_COMPLEX_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef EINLOOM_FUSED_COMPLEX_MATH_INL_H
#undef EINLOOM_FUSED_COMPLEX_MATH_INL_H
#else
#define EINLOOM_FUSED_COMPLEX_MATH_INL_H
#endif

#include "einloom/backend/cpu/fused/real_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::fused::HWY_NAMESPACE {

template <class V>
struct ComplexVector {
  V real;
  V imag;
};

template <class V>
HWY_INLINE ComplexVector<V> multiply(ComplexVector<V> a, ComplexVector<V> b) {
  return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}

template <class V, class Mask>
HWY_INLINE ComplexVector<V> times_minus_i(ComplexVector<V> z, Mask where) {
  return {hn::IfThenElse(where, z.imag, z.real), hn::IfThenElse(where, hn::Neg(z.real), z.imag)};
}

/// As scalar_math::complex_divide.
template <class V>
HWY_INLINE ComplexVector<V> divide(ComplexVector<V> a, ComplexVector<V> b) {
  const auto steep = hn::Abs(b.real) < hn::Abs(b.imag);
  a = times_minus_i(a, steep);
  b = times_minus_i(b, steep);
  const V ratio = b.imag / b.real;
  const V divisor = b.real + b.imag * ratio;
  return {(a.real + a.imag * ratio) / divisor, (a.imag - a.real * ratio) / divisor};
}

template <class V>
HWY_INLINE V modulus(ComplexVector<V> z) {
  const auto [large, small] = sorted_sizes(z.real, z.imag);
  const V ratio = hn::IfThenZeroElse(small == splat<V>(0), small / large);
  return large * hn::Sqrt(hn::MulAdd(ratio, ratio, splat<V>(1)));
}

/// The modulus, or NaN if it is too small to have all its bits.
template <class V>
HWY_INLINE V normal_modulus(ComplexVector<V> z) {
  const V size = modulus(z);
  return hn::IfThenElse(size < splat<V>(4 * Limits<V>::min()), splat<V>(kNaN), size);
}

template <class V>
HWY_INLINE ComplexVector<V> complex_sign(ComplexVector<V> z) {
  const V size = modulus(z);
  return {z.real / size, z.imag / size};
}

template <class V>
HWY_INLINE ComplexVector<V> complex_sqrt(ComplexVector<V> z) {
  const V large = hn::Sqrt((hn::Abs(z.real) + normal_modulus(z)) * splat<V>(0.5));
  const V small = hn::Abs(z.imag) / (large + large);
  const auto left = z.real < splat<V>(0);
  return {hn::IfThenElse(left, small, large),
          hn::CopySign(hn::IfThenElse(left, large, small), z.imag)};
}

/// cos(x) + i sin(x), or NaN if the angle isn't small.
template <class V>
HWY_INLINE ComplexVector<V> on_unit_circle(V x) {
  const auto [sine, cosine] = sin_cos(hn::IfThenElse(is_small_angle(x), x, splat<V>(kNaN)));
  return {cosine, sine};
}

template <class V>
HWY_INLINE ComplexVector<V> complex_exp(ComplexVector<V> z) {
  const auto [cosine, sine] = on_unit_circle(z.imag);
  const V size = exp(z.real);
  return {size * cosine, size * sine};
}

template <class V>
HWY_INLINE ComplexVector<V> complex_log(ComplexVector<V> z) {
  // Near the unit circle the modulus has lost the digits that matter, so use |z|² - 1.
  const auto [large, small] = sorted_sizes(z.real, z.imag);
  const V excess = hn::MulAdd(small, small, hn::MulSub(large, large, splat<V>(1)));
  const auto near = hn::Abs(excess) < splat<V>(0.5);
  const V square = excess + splat<V>(1);
  const V tail = hn::IfThenElseZero(near, (excess - (square - splat<V>(1))) / square);
  const V logarithm = log(hn::IfThenElse(near, square, normal_modulus(z)), tail);
  return {hn::IfThenElse(near, logarithm * splat<V>(0.5), logarithm), atan2(z.imag, z.real)};
}

/// NaN for whole exponents, which are more exact by multiplication.
template <class V>
HWY_INLINE ComplexVector<V> complex_pow(ComplexVector<V> base, ComplexVector<V> exponent) {
  const auto whole =
      hn::And(exponent.imag == splat<V>(0), hn::Floor(exponent.real) == exponent.real);
  exponent.real = hn::IfThenElse(whole, splat<V>(kNaN), exponent.real);
  return complex_exp(multiply(complex_log(base), exponent));
}

template <class V>
HWY_INLINE Pair<V> sinh_cosh(V x) {
  const V e = expm1(hn::Abs(x));
  const V inverse = splat<V>(1) / (e + splat<V>(1));
  return {hn::CopySign(hn::MulAdd(e, inverse, e) * splat<V>(0.5), x),
          (e + splat<V>(1) + inverse) * splat<V>(0.5)};
}

/// Sin, Cos, Tan or Tanh.
template <ScalarFunction F, class V>
HWY_INLINE ComplexVector<V> complex_trigonometric(ComplexVector<V> z) {
  constexpr bool kHyperbolic = F == ScalarFunction::Tanh;
  const auto [cosine, sine] = on_unit_circle(kHyperbolic ? z.imag : z.real);
  const auto [sinh, cosh] = sinh_cosh(kHyperbolic ? z.real : z.imag);
  if constexpr (F == ScalarFunction::Sin) return {sine * cosh, cosine * sinh};
  if constexpr (F == ScalarFunction::Cos) return {cosine * cosh, hn::Neg(sine * sinh)};
  const V divisor = hn::MulAdd(sinh, sinh, cosine * cosine);
  const V circular = sine * cosine / divisor;
  const V hyperbolic = sinh * cosh / divisor;
  return {kHyperbolic ? hyperbolic : circular, kHyperbolic ? circular : hyperbolic};
}

}  // namespace einloom::cpu::fused::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
