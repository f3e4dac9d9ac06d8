#pragma once

// What each scalar function computes, in plain C++ on the standard library. The reference back end
// runs exactly this, and the CPU back end does wherever it has no vector form of its own. Cast,
// Where and Uniform depend on more than one type, so they aren't here; nor are the half types.

#include <cmath>
#include <complex>
#include <utility>

#include "einloom/base/combiner.h"
#include "einloom/base/element.h"
#include "einloom/prim/random_bits.h"
#include "einloom/prim/scalar_function.h"

namespace einloom::scalar_math {

using enum ScalarFunction;

/// The result of a function on a type that it doesn't take.
struct Undefined {};

double erf_inverse(double x);
std::complex<double> complex_power(std::complex<double> base, std::complex<double> exponent);

/// An unsigned type that holds T and escapes promotion to int, so that its arithmetic wraps.
template <class T>
using Wrapping = std::common_type_t<std::make_unsigned_t<T>, unsigned>;

template <IntegerElement T>
T integer_power(T base, T exponent) {
  if (std::cmp_less(exponent, 0)) {
    if (std::cmp_equal(base, -1)) return exponent % 2 == 0 ? T{1} : base;
    return static_cast<T>(base == 1);
  }
  Wrapping<T> result = 1;
  Wrapping<T> factor = static_cast<std::make_unsigned_t<T>>(base);
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) result *= factor;
    factor *= factor;
  }
  return static_cast<T>(result);
}

/// Python's divmod.
template <IntegerElement T>
std::pair<T, T> floor_divide(T a, T b) {
  if (b == 0) return {0, 0};
  if (std::cmp_equal(b, -1)) return {static_cast<T>(0 - static_cast<Wrapping<T>>(a)), 0};
  const T remainder = a % b;
  const bool rounds_up = remainder != 0 && std::cmp_less(remainder, 0) != std::cmp_less(b, 0);
  return {static_cast<T>(a / b - rounds_up), static_cast<T>(remainder + (rounds_up ? b : 0))};
}

template <std::floating_point T>
std::pair<T, T> floor_divide(T a, T b) {
  const T remainder = std::fmod(a, b);
  if (b == 0) return {a / b, remainder};
  const bool rounds_up = remainder != 0 && (remainder < 0) != (b < 0);
  const T quotient = (a - remainder) / b - static_cast<T>(rounds_up);
  const T whole = std::floor(quotient);
  return {quotient == 0 ? std::copysign(T{0}, a / b) : whole + (quotient - whole > T{0.5}),
          remainder == 0 ? std::copysign(T{0}, b) : (rounds_up ? remainder + b : remainder)};
}

/// Smith's method, which overflows only if the quotient does.
template <class T>
std::complex<T> complex_divide(std::complex<T> a, std::complex<T> b) {
  if (b == T{0}) return {a.real() / T{0}, a.imag() / T{0}};
  if (std::abs(b.real()) < std::abs(b.imag())) {  // Multiplies both by -i.
    a = {a.imag(), -a.real()};
    b = {b.imag(), -b.real()};
  }
  const T ratio = b.imag() / b.real();
  const T divisor = b.real() + b.imag() * ratio;
  return {(a.real() + a.imag() * ratio) / divisor, (a.imag() - a.real() * ratio) / divisor};
}

// clang-format off
template <ScalarFunction F>
auto of_bools(bool a, bool b) {
  if constexpr (F == Add || F == Maximum) return static_cast<bool>(a | b);
  else if constexpr (F == Multiply || F == Minimum) return static_cast<bool>(a & b);
  else if constexpr (F == LogicalNot) return !a;
  else return Undefined{};
}

template <ScalarFunction F, class T>
[[gnu::always_inline]] inline auto of_integers(T a, T b) {
  using W = Wrapping<T>;
  if constexpr (F == Add) return static_cast<T>(W(a) + W(b));
  else if constexpr (F == Subtract) return static_cast<T>(W(a) - W(b));
  else if constexpr (F == Multiply) return static_cast<T>(W(a) * W(b));
  else if constexpr (F == Negative) return static_cast<T>(0 - W(a));
  else if constexpr (F == Abs) return static_cast<T>(a > 0 ? W(a) : 0 - W(a));
  else if constexpr (F == Sign) return static_cast<T>((a > 0) - std::cmp_less(a, 0));
  else if constexpr (F == Maximum) return a > b ? a : b;
  else if constexpr (F == Minimum) return a < b ? a : b;
  else if constexpr (F == Pow) return integer_power(a, b);
  else if constexpr (F == FloorDiv) return floor_divide(a, b).first;
  else if constexpr (F == Mod) return floor_divide(a, b).second;
  else if constexpr (F == Hash && std::is_same_v<T, std::uint64_t>) return threefry(a, b);
  else return Undefined{};
}

template <ScalarFunction F, class T>
auto of_floats_or_complex(T a, T b) {
  if constexpr (F == Add) return a + b;
  else if constexpr (F == Subtract) return a - b;
  else if constexpr (F == Negative) return -a;
  else if constexpr (F == Abs) return std::abs(a);
  else if constexpr (F == Sqrt) return std::sqrt(a);
  else if constexpr (F == Exp) return std::exp(a);
  else if constexpr (F == Log) return std::log(a);
  else if constexpr (F == Sin) return std::sin(a);
  else if constexpr (F == Cos) return std::cos(a);
  else if constexpr (F == Tan) return std::tan(a);
  else if constexpr (F == Tanh) return std::tanh(a);
  else return Undefined{};
}

template <ScalarFunction F, class T>
auto of_floats(T a, T b) {
  if constexpr (F == Multiply) return a * b;
  else if constexpr (F == Divide) return a / b;
  else if constexpr (F == Maximum) return a > b || std::isnan(a) ? a : b;
  else if constexpr (F == Minimum) return a < b || std::isnan(a) ? a : b;
  else if constexpr (F == Sign) return std::isnan(a) ? a : T((a > 0) - (a < 0));
  else if constexpr (F == Pow) return std::pow(a, b);
  else if constexpr (F == FloorDiv) return floor_divide(a, b).first;
  else if constexpr (F == Mod) return floor_divide(a, b).second;
  else if constexpr (F == Rsqrt) return 1 / std::sqrt(a);
  else if constexpr (F == Expm1) return std::expm1(a);
  else if constexpr (F == Log1p) return std::log1p(a);
  else if constexpr (F == Sigmoid) return (a < 0 ? std::exp(a) : 1) / (1 + std::exp(-std::abs(a)));
  else if constexpr (F == Erf) return std::erf(a);
  else if constexpr (F == ErfInv) return static_cast<T>(erf_inverse(a));
  else if constexpr (F == Floor) return std::floor(a);
  else if constexpr (F == Ceil) return std::ceil(a);
  else if constexpr (F == Round) return std::nearbyint(a);
  else if constexpr (F == Atan2) return std::atan2(a, b);
  else if constexpr (F == Complex) return std::complex<T>(a, b);
  else return of_floats_or_complex<F>(a, b);
}

template <ScalarFunction F, class T>
auto of_complex(T a, T b) {
  if constexpr (F == Multiply) return T(a.real() * b.real() - a.imag() * b.imag(),
                                        a.real() * b.imag() + a.imag() * b.real());
  else if constexpr (F == Divide) return complex_divide(a, b);
  else if constexpr (F == Sign) return a == T{} ? T{} : a / std::abs(a);
  else if constexpr (F == Pow) return T(complex_power(a, b));
  else if constexpr (F == Real) return a.real();
  else if constexpr (F == Imag) return a.imag();
  else if constexpr (F == Conj) return std::conj(a);
  else return of_floats_or_complex<F>(a, b);
}

/// F of `a`, or of `a` and `b`.
template <ScalarFunction F, class T>
[[gnu::always_inline]] inline auto evaluate(T a, T b) {
  if constexpr (HalfElement<T>) return Undefined{};
  else if constexpr (F == Equal) return a == b;
  else if constexpr (F == NotEqual) return a != b;
  else if constexpr (ComplexElement<T>) return of_complex<F>(a, b);
  else if constexpr (F == Less) return a < b;
  else if constexpr (F == LessEqual) return a <= b;
  else if constexpr (std::is_same_v<T, bool>) return of_bools<F>(a, b);
  else if constexpr (IntegerElement<T>) return of_integers<F>(a, b);
  else return of_floats<F>(a, b);
}
// clang-format on

template <ScalarFunction F, class T>
using Result = decltype(evaluate<F>(T{}, T{}));
template <ScalarFunction F, class T>
concept Defined = !std::is_same_v<Result<F, T>, Undefined>;

/// Returns `visitor.template operator()<F>()` for the F that equals `function`.
template <class Visitor>
auto visit_function(ScalarFunction function, const Visitor& visitor) {
  return [&]<int... I>(std::integer_sequence<int, I...>) {
    decltype(visitor.template operator()<Add>()) result {};
    (void)((function == ScalarFunction{I} &&
            (result = visitor.template operator()<ScalarFunction{I}>(), true)) ||
           ...);
    return result;
  }(std::make_integer_sequence<int, static_cast<int>(Uniform) + 1>{});
}

/// The function with which a combiner merges two values.
constexpr ScalarFunction function_of(Combiner combiner) {
  if (combiner == Combiner::Sum) return Add;
  return combiner == Combiner::Max ? Maximum : Minimum;
}

}  // namespace einloom::scalar_math
