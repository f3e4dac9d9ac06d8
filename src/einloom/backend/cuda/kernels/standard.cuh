#pragma once

// NVRTC has no standard library. This is the part of it that the headers shared with the CPU
// use, so that the GPU runs the very code of the reference back end.

namespace einloom::std {

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

// clang-format off
template <class A, class B> constexpr bool is_same_v = false;
template <class A> constexpr bool is_same_v<A, A> = true;
template <class T> concept floating_point = is_same_v<T, float> || is_same_v<T, double>;
template <class A, class B> using common_type_t = decltype(A{} + B{});
template <int kBytes> struct Unsigned { using type = uint64_t; };
template <> struct Unsigned<1> { using type = uint8_t; };
template <> struct Unsigned<2> { using type = uint16_t; };
template <> struct Unsigned<4> { using type = uint32_t; };
template <class T> using make_unsigned_t = typename Unsigned<sizeof(T)>::type;
template <class A, class B> struct pair { A first; B second; };
template <class T, T...> struct integer_sequence {};
template <class T, T> struct make_integer_sequence {};

// `b` is a small literal.
template <class T> bool cmp_less(T a, int b) { return T(-1) < T(0) ? int64_t(a) < b : b > 0 && a < T(b); }
template <class T> bool cmp_equal(T a, int b) { return (b >= 0 || T(-1) < T(0)) && a == T(b); }
template <class To, class From> constexpr To bit_cast(From x) { return __builtin_bit_cast(To, x); }
constexpr uint32_t rotl(uint32_t x, int n) { return x << n | x >> (32 - n); }

template <class T> struct numeric_limits {
  static constexpr T infinity() { return T(bit_cast<float>(0x7f800000U)); }
  static constexpr T quiet_NaN() { return T(bit_cast<float>(0x7fc00000U)); }
};
namespace numbers { constexpr double inv_sqrtpi = 0.5641895835477562869; }

using ::atan2, ::ceil, ::copysign, ::cos, ::cosh, ::erf, ::erfc, ::exp, ::expm1, ::floor, ::fmod,
    ::hypot, ::log, ::log1p, ::nearbyint, ::pow, ::sin, ::sinh, ::sqrt, ::tan, ::tanh, ::trunc;
template <floating_point T> bool isnan(T x) { return x != x; }
template <floating_point T> T abs(T x) { return copysign(x, T(1)); }
// clang-format on

template <class T>
struct complex {
  using value_type = T;

  complex() = default;
  complex(T real, T imag = 0) : re(real), im(imag) {}
  template <class U>
  complex(complex<U> z) : re(T(z.re)), im(T(z.im)) {}

  T real() const { return re; }
  T imag() const { return im; }
  friend bool operator==(complex a, complex b) { return a.re == b.re && a.im == b.im; }
  friend complex operator-(complex a) { return {-a.re, -a.im}; }
  friend complex operator+(complex a, complex b) { return {a.re + b.re, a.im + b.im}; }
  friend complex operator-(complex a, complex b) { return {a.re - b.re, a.im - b.im}; }
  friend complex operator/(complex a, T b) { return {a.re / b, a.im / b}; }
  friend complex operator*(complex a, complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  void operator*=(complex b) { *this = *this * b; }

  T re;
  T im;
};

// clang-format off
template <class T> T abs(complex<T> z) { return hypot(z.re, z.im); }
template <class T> complex<T> conj(complex<T> z) { return {z.re, -z.im}; }
template <class T> complex<T> log(complex<T> z) { return {log(abs(z)), atan2(z.im, z.re)}; }
template <class T> complex<T> exp(complex<T> z) { return {exp(z.re) * cos(z.im), z.im == 0 ? z.im : exp(z.re) * sin(z.im)}; }
template <class T> complex<T> sin(complex<T> z) { return {sin(z.re) * cosh(z.im), cos(z.re) * sinh(z.im)}; }
template <class T> complex<T> cos(complex<T> z) { return {cos(z.re) * cosh(z.im), -sin(z.re) * sinh(z.im)}; }
template <class T> complex<T> pow(complex<T> a, complex<T> b) { return exp(b * log(a)); }
// clang-format on

template <class T>
complex<T> sqrt(complex<T> z) {
  if (z.re == 0 && z.im == 0) return {0, z.im};
  const T large = sqrt(abs(z.re) / 2 + abs(z) / 2);
  const T small = abs(z.im) / (2 * large);
  return {z.re < 0 ? small : large, copysign(z.re < 0 ? large : small, z.im)};
}

template <class T>
complex<T> tanh(complex<T> z) {
  constexpr T kSaturated = 20;  // Beyond it the real part is ±1, and sinh² would soon overflow.
  if (abs(z.re) > kSaturated) {
    return {copysign(T(1), z.re), 4 * sin(z.im) * cos(z.im) * exp(-2 * abs(z.re))};
  }
  const T divisor = sinh(z.re) * sinh(z.re) + cos(z.im) * cos(z.im);
  return {sinh(z.re) * cosh(z.re) / divisor, sin(z.im) * cos(z.im) / divisor};
}

template <class T>
complex<T> tan(complex<T> z) {
  const complex<T> turned = tanh(complex<T>(-z.im, z.re));
  return {turned.im, -turned.re};
}

}  // namespace einloom::std
