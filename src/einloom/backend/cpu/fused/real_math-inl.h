// Functions of float and double vectors, within four ulp over the whole range. Highway's own are
// valid only on parts of it. They rely on MulAdd rounding once. Included once per Highway target.

#if defined(EINLOOM_FUSED_REAL_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef EINLOOM_FUSED_REAL_MATH_INL_H
#undef EINLOOM_FUSED_REAL_MATH_INL_H
#else
#define EINLOOM_FUSED_REAL_MATH_INL_H
#endif

#include <limits>
#include <numbers>

#include "einloom/backend/cpu/fused/lanes-inl.h"
#include "einloom/backend/cpu/fused/polynomials.h"
#include "einloom/prim/scalar_math.h"

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::fused::HWY_NAMESPACE {

template <class V>
using Limits = std::numeric_limits<Lane<V>>;
template <class V>
using Coefficients = Polynomials<Lane<V>>;
template <class V>
using BitsTag = hn::RebindToSigned<Tag<Lane<V>>>;
template <class V>
inline constexpr bool kIsSingle = sizeof(Lane<V>) == sizeof(float);
template <class V>
inline constexpr int kFractionBits = Limits<V>::digits - 1;
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

template <class V>
struct Pair {
  V first;
  V second;
};

template <class V>
HWY_INLINE auto bits_of(V x) {
  return hn::BitCast(BitsTag<V>(), x);
}

template <class V, class Bits>
HWY_INLINE V from_bits(Bits bits) {
  return hn::BitCast(Tag<Lane<V>>(), bits);
}

/// What rounding `head + tail` to a lane loses.
template <class V>
constexpr double rounding_error(double head, double tail) {
  return (head - static_cast<Lane<V>>(head)) + tail;
}

template <class V, std::size_t N>
HWY_INLINE V polynomial(V x, const std::array<Lane<V>, N>& coefficients) {
  V sum = splat<V>(coefficients[N - 1]);
#pragma GCC unroll 32
  for (int i = N - 2; i >= 0; --i) sum = hn::MulAdd(sum, x, splat<V>(coefficients[i]));
  return sum;
}

/// NaN passes through.
template <class V>
HWY_INLINE V clamp(V x, double low, double high) {
  // Of a number and a NaN, these instructions give their second operand.
  if constexpr (HWY_ARCH_X86 && HWY_NATIVE_FMA) {
    return hn::Min(splat<V>(high), hn::Max(splat<V>(low), x));
  }
  x = hn::IfThenElse(x < splat<V>(low), splat<V>(low), x);
  return hn::IfThenElse(x > splat<V>(high), splat<V>(high), x);
}

template <ScalarFunction F, class T>
HWY_NOINLINE void evaluate_lanes(T* results, const T* chosen, const T* a, const T* b) {
  for (Index i = 0; i < kLanes<T>; ++i) {
    if (chosen[i] != 0) results[i] = scalar_math::evaluate<F>(a[i], b[i]);
  }
}

/// Replaces the lanes that aren't `ordinary` with the standard library's answer.
template <ScalarFunction F, class V, class Mask>
HWY_INLINE V patch_rare_lanes(V result, Mask ordinary, V a, V b) {
  const Tag<Lane<V>> d;
  if (HWY_LIKELY(hn::AllTrue(d, ordinary))) return result;
  Lane<V> lanes[4][kLanes<Lane<V>>];
  hn::StoreU(result, d, lanes[0]);
  hn::StoreU(hn::IfThenZeroElse(ordinary, splat<V>(1)), d, lanes[1]);
  hn::StoreU(a, d, lanes[2]);
  hn::StoreU(b, d, lanes[3]);
  evaluate_lanes<F>(lanes[0], lanes[1], lanes[2], lanes[3]);
  return hn::LoadU(d, lanes[0]);
}

/// Adding this rounds a small number to an integer, which appears in the sum's lowest bits.
template <class V>
inline constexpr double kRounder = 1.5 / Limits<V>::epsilon();

/// 2^(n + offset), for the integer n in the lowest bits of `rounded`.
template <class V>
HWY_INLINE V power_of_two(V rounded, int offset) {
  const auto bias = hn::Set(BitsTag<V>(), Limits<V>::max_exponent - 1 + offset);
  return from_bits<V>(hn::ShiftLeft<kFractionBits<V>>(bits_of(rounded) + bias));
}

inline constexpr double kLn2Tail = 2.3190468138462996e-17;

/// n + kRounder and q, such that exp(x + tail) = 2^n (1 + q).
template <class V, class... Tail>
HWY_INLINE Pair<V> reduce_exp(V x, Tail... tail) {
  const V rounded = hn::MulAdd(x, splat<V>(std::numbers::log2e), splat<V>(kRounder<V>));
  const V n = rounded - splat<V>(kRounder<V>);
  V r = hn::NegMulAdd(n, splat<V>(std::numbers::ln2), x);
  r = (hn::NegMulAdd(n, splat<V>(rounding_error<V>(std::numbers::ln2, kLn2Tail)), r) + ... + tail);
  return {rounded, hn::MulAdd(r * r, polynomial(r, Coefficients<V>::kExp), r)};
}

/// Past this, exp is zero or infinite.
template <class V>
inline constexpr double kExpLimit = kIsSingle<V> ? 105 : 746;

template <class V, class... Tail>
HWY_INLINE V exp_within_limit(V x, Tail... tail) {
  const auto [rounded, q] = reduce_exp(x, tail...);
  const V n = rounded - splat<V>(kRounder<V>);
#if HWY_TARGET == HWY_AVX3
  if constexpr (kIsSingle<V>) {
    return V{_mm512_maskz_scalef_ps(0xffff, (q + splat<V>(1)).raw, n.raw)};
  } else {
    return V{_mm512_maskz_scalef_pd(0xff, (q + splat<V>(1)).raw, n.raw)};
  }
#else
  // 2^n may not be a normal number, but both its halves are.
  const V half = hn::MulAdd(n, splat<V>(0.5), splat<V>(kRounder<V>));
  const V scale = power_of_two(half, 0);
  return hn::MulAdd(q, scale, scale) * power_of_two(rounded - half + splat<V>(kRounder<V>), 0);
#endif
}

template <class V, class... Tail>
HWY_INLINE V exp(V x, Tail... tail) {
  return exp_within_limit(clamp(x, -kExpLimit<V>, kExpLimit<V>), tail...);
}

template <class V>
HWY_INLINE V expm1(V x) {
  // Outside these limits the result is -1 or infinite. Half of 2^n is finite within them.
  const auto [rounded, q] = reduce_exp(clamp(x, -40, kIsSingle<V> ? 89 : 710));
  const V half_scale = power_of_two(rounded, -1);
  const V half = hn::MulAdd(half_scale, q, half_scale - splat<V>(0.5));
  return hn::IfThenElse(hn::Abs(x) < splat<V>(Limits<V>::epsilon() / 4), x, half + half);
}

template <class V>
HWY_INLINE V tanh(V x) {
  const V size = hn::Abs(x);
  const V limit = splat<V>(40);  // tanh(20) rounds to 1.
  const auto [rounded, q] = reduce_exp(hn::IfThenElse(size + size > limit, limit, size + size));
  const V scale = power_of_two(rounded, 0);
  const V e = hn::MulAdd(scale, q, scale - splat<V>(1));
  return hn::CopySignToAbs(e / (e + splat<V>(2)), x);
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  const V e = exp(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < splat<V>(0), e, splat<V>(1)) / (e + splat<V>(1));
}

/// k and f, such that a positive x is 2^k (1 + f), with 1 + f between √½ and √2.
template <class V>
HWY_INLINE Pair<V> reduce_log(V x) {
  const auto subnormal = x < splat<V>(Limits<V>::min());
  const auto bits = bits_of(hn::IfThenElse(subnormal, x * splat<V>(0x1p60), x));
  const auto k =
      hn::ShiftRight<kFractionBits<V>>(bits - bits_of(splat<V>(std::numbers::sqrt2 / 2)));
  const V rounder = splat<V>(kRounder<V>);
  return {from_bits<V>(k + bits_of(rounder)) -
              hn::IfThenElse(subnormal, splat<V>(kRounder<V> + 60), rounder),
          from_bits<V>(bits - hn::ShiftLeft<kFractionBits<V>>(k)) - splat<V>(1)};
}

/// `result` where x is positive and finite, and log(x) elsewhere.
template <class V>
HWY_INLINE V with_log_limits(V result, V x) {
  result = hn::IfThenElse(x < splat<V>(kInfinity), result, x);
  result = hn::IfThenElse(x < splat<V>(0), splat<V>(kNaN), result);
  return hn::IfThenElse(x == splat<V>(0), splat<V>(-kInfinity), result);
}

/// log(x) plus any `tail`, which is far smaller.
template <class V, class... Tail>
HWY_INLINE V log(V x, Tail... tail) {
  const auto [k, f] = reduce_log(x);
  // log(1 + f) = 2 atanh(s) = f - s (f - z R(z)).
  const V s = f / (f + splat<V>(2));
  const V z = s * s;
  const V series = hn::MulAdd(polynomial(z, Coefficients<V>::kLog), z, splat<V>(2.0 / 3));
  const V small = ((k * splat<V>(rounding_error<V>(std::numbers::ln2, kLn2Tail))) + ... + tail);
  const V fraction = f + hn::NegMulAdd(s, hn::NegMulAdd(z, series, f), small);
  return with_log_limits(hn::MulAdd(k, splat<V>(std::numbers::ln2), fraction), x);
}

template <class V>
HWY_INLINE V log1p(V x) {
  const V sum = x + splat<V>(1);
  return hn::CopySign(log(sum, (x - (sum - splat<V>(1))) / sum), x);
}

/// a + b and its rounding error. `a` is zero or the larger.
template <class V>
HWY_INLINE Pair<V> exact_sum(V a, V b) {
  const V sum = a + b;
  return {sum, (a - sum) + b};
}

template <class V>
HWY_INLINE Pair<V> exact_product(V a, V b) {
  const V product = a * b;
  return {product, hn::MulSub(a, b, product)};
}

/// The log of a positive, finite x, as a head and a tail that holds some ten more bits.
template <class V>
HWY_INLINE Pair<V> precise_log(V x) {
  const auto [k, f] = reduce_log(x);
  const auto [divisor, divisor_tail] = exact_sum(splat<V>(2), f);
  const V inverse = splat<V>(1) / divisor;
  const V s = f * inverse;
  const V s_tail = hn::NegMulAdd(s, divisor_tail, hn::NegMulAdd(s, divisor, f)) * inverse;
  const auto [z, z_tail] = exact_product(s, s);
  const auto [cube, cube_error] = exact_product(z, s);
  const auto [third, third_error] = exact_product(cube, splat<V>(2.0 / 3));
  const auto [whole, whole_error] = exact_product(k, splat<V>(std::numbers::ln2));
  const auto [partial, partial_error] = exact_sum(whole, s + s);
  const auto [head, head_error] = exact_sum(partial, third);

  const V factor_tail = hn::MulAdd(z, polynomial(z, Coefficients<V>::kLog),
                                   splat<V>(rounding_error<V>(2.0 / 3, 0x1p-53 / 3)));
  V tail = (whole_error + partial_error) + (head_error + third_error);
  tail = hn::MulAdd(k, splat<V>(rounding_error<V>(std::numbers::ln2, kLn2Tail)), tail);
  tail = hn::MulAdd(hn::MulAdd(z_tail, s, cube_error), splat<V>(2.0 / 3), tail);
  // The derivative of 2 atanh(s) is 2 + 2z + 2z² + ….
  tail = hn::MulAdd(s_tail + s_tail, hn::MulAdd(z, z, z) + splat<V>(1), tail);
  return exact_sum(head, hn::MulAdd(cube, factor_tail, tail));
}

/// x^y, given precise_log(|x|).
template <class V>
HWY_INLINE V pow(V x, V y, Pair<V> logarithm) {
  const auto [head, error] = exact_product(y, logarithm.first);
  const V tail = hn::MulAdd(y, logarithm.second, error);
  const auto in_range = hn::Abs(head) < splat<V>(kExpLimit<V>);
  const auto ordinary = hn::And(in_range, hn::And(x > splat<V>(0), x < splat<V>(kInfinity)));
  if (hn::AllTrue(Tag<Lane<V>>(), ordinary)) return exp_within_limit(head, tail);

  const V size = hn::Abs(x);
  const V exponent = y * with_log_limits(logarithm.first, size);
  V result = exp(exponent, hn::IfThenElseZero(hn::Abs(exponent) < splat<V>(kExpLimit<V>), tail));

  const auto unit = hn::And(size == splat<V>(1), hn::Or(x == size, hn::Not(hn::IsNaN(y))));
  result = hn::IfThenElse(hn::Or(unit, y == splat<V>(0)), splat<V>(1), result);
  const V half = y * splat<V>(0.5);
  const auto whole = hn::Floor(y) == y;
  const auto odd = hn::AndNot(hn::Floor(half) == half, whole);
  result = hn::IfThenElse(odd, hn::CopySign(result, x), result);
  const auto negative = hn::And(x<splat<V>(0), x> splat<V>(-kInfinity));
  return hn::IfThenElse(hn::AndNot(whole, negative), splat<V>(kNaN), result);
}

template <class V>
HWY_INLINE auto has_bit(V rounded, int bit) {
  return hn::RebindMask(Tag<Lane<V>>(), hn::TestBit(bits_of(rounded), hn::Set(BitsTag<V>(), bit)));
}

/// Three parts of π/2 reduce angles up to this size; larger ones go to the standard library.
template <class V>
HWY_INLINE auto is_small_angle(V x) {
  return hn::Not(hn::Abs(x) > splat<V>(kIsSingle<V> ? 0x1p17 : 0x1p30));
}

/// The sine and cosine of a small angle.
template <class V>
HWY_INLINE Pair<V> sin_cos(V x) {
  const V rounded = hn::MulAdd(x, splat<V>(2 * std::numbers::inv_pi), splat<V>(kRounder<V>));
  const V n = rounded - splat<V>(kRounder<V>);
  V r = hn::NegMulAdd(n, splat<V>(std::numbers::pi / 2), x);
  r = hn::NegMulAdd(n, splat<V>(kIsSingle<V> ? -0x1.777a5cp-25 : 0x1.1a62633145c07p-54), r);
  r = hn::NegMulAdd(n, splat<V>(kIsSingle<V> ? -0x1.ee59dap-50 : -0x1.f1976b7ed8fbcp-110), r);
  const V z = r * r;
  const V sine = hn::MulAdd(r * z, polynomial(z, Coefficients<V>::kSin), r);
  const V cosine = hn::MulAdd(z, polynomial(z, Coefficients<V>::kCos), splat<V>(1));
  const auto odd = has_bit(rounded, 1);
  const V flip = hn::IfThenElseZero(has_bit(rounded, 2), splat<V>(-0.0));
  return {hn::IfThenElse(x == splat<V>(0), x, hn::Xor(hn::IfThenElse(odd, cosine, sine), flip)),
          hn::Xor(hn::IfThenElse(odd, hn::Neg(sine), cosine), flip)};
}

/// The larger and the smaller of |a| and |b|. A NaN is one of the two.
template <class V>
HWY_INLINE Pair<V> sorted_sizes(V a, V b) {
  const auto first_is_larger = hn::Abs(a) > hn::Abs(b);
  return {hn::Abs(hn::IfThenElse(first_is_larger, a, b)),
          hn::Abs(hn::IfThenElse(first_is_larger, b, a))};
}

template <class V>
HWY_INLINE V atan2(V y, V x) {
  constexpr double kPi = std::numbers::pi;
  const auto [large, small] = sorted_sizes(y, x);
  // Above tan(π/8), the angle is measured from the diagonal. The product is exact if it's tiny.
  const auto diagonal = hn::MulSub(small, splat<V>(std::numbers::sqrt2 + 1), large) > splat<V>(0);
  V t = hn::IfThenElse(diagonal, small - large, small) /
        hn::IfThenElse(diagonal, small + large, large);
  t = hn::IfThenZeroElse(small + large == splat<V>(0), t);
  V angle = hn::MulAdd(t * t * t, polynomial(t * t, Coefficients<V>::kAtan), t);
  angle = angle + hn::IfThenElseZero(diagonal, splat<V>(kPi / 4));
  angle = hn::IfThenElse(hn::Abs(y) > hn::Abs(x), splat<V>(kPi / 2) - angle, angle);
  angle = hn::IfThenElse(hn::CopySign(splat<V>(1), x) < splat<V>(0), splat<V>(kPi) - angle, angle);
  const auto ordinary = hn::And(large < splat<V>(Limits<V>::max() / 2),
                                hn::Or(large > splat<V>(Limits<V>::min()), small == splat<V>(0)));
  return patch_rare_lanes<ScalarFunction::Atan2>(hn::CopySign(angle, y), ordinary, y, x);
}

template <class V>
HWY_INLINE V erf(V x) {
  const V limit = splat<V>(kIsSingle<V> ? 4 : 6);  // Here erf rounds to 1.
  const V size = hn::IfThenElse(hn::Abs(x) > limit, limit, hn::Abs(x));
  const V square = size * size;
  const V near = hn::MulAdd(size, polynomial(square, Coefficients<V>::kErf), size);
  const auto [rounded, q] = reduce_exp(hn::Neg(square));
  const V tail = polynomial(size - splat<V>(1), Coefficients<V>::kErfc) * power_of_two(rounded, 0);
  const V far = splat<V>(1) - hn::MulAdd(tail, q, tail);
  return hn::CopySign(hn::IfThenElse(size < splat<V>(1), near, far), x);
}

/// The change of variable is that of Giles, "Approximating the erfinv function".
template <class V>
HWY_INLINE V erf_inverse(V x) {
  const V w = hn::Neg(log(hn::NegMulAdd(x, x, splat<V>(1))));
  V ratio = polynomial(w - splat<V>(3), Coefficients<V>::kErfInv);
  const auto in_tail = w > splat<V>(6);
  if (!hn::AllFalse(Tag<Lane<V>>(), in_tail)) {
    const V tail = polynomial(hn::Sqrt(w) - splat<V>(4.25), Coefficients<V>::kErfInvTail);
    ratio = hn::IfThenElse(w == splat<V>(kInfinity), w, hn::IfThenElse(in_tail, tail, ratio));
  }
  return ratio * x;
}

template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b);
}

template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(a)), a, b);
}

}  // namespace einloom::cpu::fused::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
