// The CPU's scalar functions against the standard library's long double ones.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "backend/cpu/each_instruction_set.h"
#include "einloom/backend/cpu/fused.h"
#include "einloom/prim/scalar_math.h"

namespace einloom {
namespace {

using enum ScalarFunction;
using Wide = long double;
using WideComplex = std::complex<Wide>;
constexpr double kMostUlps = 4;
constexpr int kSamples = 6000;

template <class Result, class T>
std::vector<Result> mapped(ScalarFunction function, std::vector<T> a, std::vector<T> b = {}) {
  FusedLoop loop{{std::ssize(a)}};
  for (const int input : {0, 1})
    loop.steps.push_back({ScalarStep::Kind::Load, dtype_of<T>(), input, {1}});
  loop.steps.push_back({ScalarStep::Kind::Apply,
                        dtype_of<Result>(),
                        -1,
                        {},
                        {},
                        function,
                        {0, b.empty() ? -1 : 1, -1}});
  loop.outputs = {{2, {1}}};
  std::vector<Result> results(a.size());
  cpu::FusedPlan(loop).run(std::vector<void*>{a.data(), b.data()},
                           std::vector<void*>{results.data()});
  return results;
}

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{Limits::quiet_NaN()};
  for (const T size : {T{0}, Limits::denorm_min(), Limits::min(), T{0.5}, 1 - Limits::epsilon() / 2,
                       T{1}, 1 + Limits::epsilon(), T{2}, T{3}, std::log(Limits::max()) - T{0.001},
                       1 / Limits::epsilon() + 1, Limits::max(), Limits::infinity()}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

/// Every pair of special values, and then pairs from many ranges.
template <class T>
std::pair<std::vector<T>, std::vector<T>> sample_pairs() {
  std::vector<T> a;
  std::vector<T> b;
  const auto add = [&](Wide x, Wide y) { a.push_back(x), b.push_back(y); };
  for (const T x : special_values<T>()) {
    for (const T y : special_values<T>()) add(x, y);
  }
  std::mt19937_64 random(1);
  const auto within = [&](double size) {
    return std::uniform_real_distribution(-size, size)(random);
  };
  const double largest_log = -std::log(std::numeric_limits<T>::denorm_min());
  const auto any_size = [&](double log) { return std::copysign(std::exp(within(log)), within(1)); };
  for (int i = 0; i < kSamples; ++i) {
    add(within(1), within(1));
    add(within(7), std::round(within(9)));
    add(within(largest_log), within(7));
    add(any_size(largest_log), any_size(largest_log));
    add(1 - std::exp(within(18) - 18), any_size(12));
    add(std::round(any_size(22)) * std::numbers::pi_v<Wide> / 2, within(1));
    const double base = 1 + within(0.9);
    add(base, within(largest_log) / std::log(base));
  }
  return {a, b};
}

template <class T>
double ulp_of(Wide size) {
  return std::max<T>(
      std::ldexp(std::numeric_limits<T>::epsilon(), std::max(std::ilogb(size), -2000)),
      std::numeric_limits<T>::denorm_min());
}

/// Infinite if the two differ in being NaN, in being infinite or in the sign of a zero.
template <class T>
double ulps_between(T actual, Wide exact) {
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(actual) && std::isnan(rounded)) return 0;
  if (std::signbit(actual) != std::signbit(rounded)) return INFINITY;
  if (!std::isfinite(actual) || !std::isfinite(rounded)) return actual == rounded ? 0 : INFINITY;
  return std::abs(actual - exact) / ulp_of<T>(exact);
}

/// Refines the reference's answer by one of Newton's steps, which would expose a wrong one.
Wide exact_erf_inverse(Wide x, Wide) {
  const Wide y = std::abs(scalar_math::erf_inverse(x));
  const Wide excess = y < 0.5 ? std::erf(y) - std::abs(x) : 1 - std::abs(x) - std::erfc(y);
  const Wide slope = 2 * std::numbers::inv_sqrtpi_v<Wide> * std::exp(-y * y);
  return std::copysign(std::isinf(y) ? y : y - excess / slope, x);
}

Wide exact_mod(Wide x, Wide y) {
  const Wide rest = std::fmod(x, y);
  return rest == 0 ? std::copysign(rest, y) : rest + ((rest < 0) != (y < 0) ? y : 0);
}

struct RealCase {
  const char* name;
  ScalarFunction function;
  Wide (*exact)(Wide, Wide);
  bool binary = false;
};

constexpr RealCase kRealCases[] = {
    {"exp", Exp, [](Wide x, Wide) { return std::exp(x); }},
    {"expm1", Expm1, [](Wide x, Wide) { return std::expm1(x); }},
    {"log", Log, [](Wide x, Wide) { return std::log(x); }},
    {"log1p", Log1p, [](Wide x, Wide) { return std::log1p(x); }},
    {"sin", Sin, [](Wide x, Wide) { return std::sin(x); }},
    {"cos", Cos, [](Wide x, Wide) { return std::cos(x); }},
    {"tan", Tan, [](Wide x, Wide) { return std::tan(x); }},
    {"tanh", Tanh, [](Wide x, Wide) { return std::tanh(x); }},
    {"sigmoid", Sigmoid, [](Wide x, Wide) { return 1 / (1 + std::exp(-x)); }},
    {"erf", Erf, [](Wide x, Wide) { return std::erf(x); }},
    {"erfinv", ErfInv, exact_erf_inverse},
    {"rsqrt", Rsqrt, [](Wide x, Wide) { return 1 / std::sqrt(x); }},
    {"floor", Floor, [](Wide x, Wide) { return std::floor(x); }},
    {"ceil", Ceil, [](Wide x, Wide) { return std::ceil(x); }},
    {"round", Round, [](Wide x, Wide) { return std::nearbyint(x); }},
    {"pow", Pow, [](Wide x, Wide y) { return std::pow(x, y); }, true},
    {"atan2", Atan2, [](Wide y, Wide x) { return std::atan2(y, x); }, true},
    {"mod", Mod, exact_mod, true},
};

template <class T>
void check_real_functions() {
  const auto samples = sample_pairs<T>();
  const std::vector<T>& a = samples.first;
  const std::vector<T>& b = samples.second;
  for (const RealCase& test : kRealCases) {
    std::vector<Wide> exact(a.size());
    for (std::size_t i = 0; i < a.size(); ++i) exact[i] = test.exact(a[i], b[i]);
    cpu::for_each_instruction_set([&] {
      // Dropping the first sample puts every value in another lane, beside other neighbours.
      const auto from = [&](int first) {
        return mapped<T, T>(test.function, {a.begin() + first, a.end()},
                            {test.binary ? b.begin() + first : b.end(), b.end()});
      };
      const std::vector<T> actual = from(0);
      const std::vector<T> shifted = from(1);
      for (std::size_t i = 0; i < a.size(); ++i) {
        const bool moved = i > 0 && actual[i] != shifted[i - 1] && !std::isnan(actual[i]);
        if (const double ulps = ulps_between(actual[i], exact[i]); moved || ulps > kMostUlps) {
          FAIL() << test.name << "(" << std::hexfloat << a[i] << ", " << b[i] << ") gave "
                 << actual[i] << std::defaultfloat << ", off by " << ulps << " ulp";
        }
      }
    });
  }
}

TEST(ScalarAccuracy, Float32) { check_real_functions<float>(); }
TEST(ScalarAccuracy, Float64) { check_real_functions<double>(); }

struct ComplexCase {
  const char* name;
  ScalarFunction function;
  WideComplex (*exact)(WideComplex);
};

constexpr ComplexCase kComplexCases[] = {
    {"abs", Abs, [](WideComplex z) { return WideComplex(std::abs(z)); }},
    {"sqrt", Sqrt, [](WideComplex z) { return std::sqrt(z); }},
    {"exp", Exp, [](WideComplex z) { return std::exp(z); }},
    {"log", Log, [](WideComplex z) { return std::log(z); }},
    {"sin", Sin, [](WideComplex z) { return std::sin(z); }},
    {"cos", Cos, [](WideComplex z) { return std::cos(z); }},
    {"tan", Tan, [](WideComplex z) { return std::tan(z); }},
    {"tanh", Tanh, [](WideComplex z) { return std::tanh(z); }},
};

/// Each part is a product or quotient of real functions, and is judged against the modulus.
template <class T>
void check_complex_functions() {
  using Z = std::complex<T>;
  const auto [a, b] = sample_pairs<T>();
  std::vector<Z> samples(a.size() / 4);
  for (std::size_t i = 0; i < samples.size(); ++i) samples[i] = {a[i], b[i]};
  for (const ComplexCase& test : kComplexCases) {
    std::vector<WideComplex> exact(samples.size());
    for (std::size_t i = 0; i < samples.size(); ++i) exact[i] = test.exact(samples[i]);
    cpu::for_each_instruction_set([&] {
      std::vector<Z> actual;
      if (test.function == Abs) {
        for (const T size : mapped<T>(Abs, samples)) actual.emplace_back(size);
      } else {
        actual = mapped<Z>(test.function, samples);
      }
      for (std::size_t i = 0; i < samples.size(); ++i) {
        const auto close = [&](T got, Wide wanted) {
          if (!std::isfinite(static_cast<T>(wanted))) return ulps_between(got, wanted) == 0;
          const T size = std::abs(exact[i]);
          return std::isfinite(got) && (!std::isfinite(size) ||
                                        std::abs(got - wanted) <= 2 * kMostUlps * ulp_of<T>(size));
        };
        if (!close(actual[i].real(), exact[i].real()) ||
            !close(actual[i].imag(), exact[i].imag())) {
          FAIL() << test.name << std::hexfloat << samples[i] << " gave " << actual[i] << ", not "
                 << exact[i];
        }
      }
    });
  }
}

TEST(ScalarAccuracy, Complex64) { check_complex_functions<float>(); }
TEST(ScalarAccuracy, Complex128) { check_complex_functions<double>(); }

TEST(ScalarAccuracy, EveryFloat16ConvertsBothWays) {
  std::vector<Float16> halves(1 << 16);
  for (std::size_t i = 0; i < halves.size(); ++i) halves[i].bits = i;
  cpu::for_each_instruction_set([&] {
    const std::vector<float> wide = mapped<float>(Cast, halves);
    std::vector<float> ties(wide.size());
    for (std::size_t i = 1; i < wide.size(); ++i) ties[i] = (wide[i - 1] + wide[i]) / 2;
    const std::vector<Float16> rounded = mapped<Float16>(Cast, ties);
    for (std::size_t i = 0; i < halves.size(); ++i) {
      ASSERT_EQ(ulps_between(wide[i], static_cast<float>(halves[i])), 0);
      ASSERT_TRUE(std::isnan(ties[i]) || rounded[i].bits == Float16(ties[i]).bits);
    }
  });
}

TEST(ScalarAccuracy, IntegersFollowTheStatedRules) {
  using Ints = std::vector<std::int8_t>;
  const Ints a{7, -7, 7, -128, 5, -1, 0, 3};
  const Ints b{2, 2, -2, -1, 0, -3, -1, 5};
  EXPECT_EQ(mapped<std::int8_t>(FloorDiv, a, b), (Ints{3, -4, -4, -128, 0, 0, 0, 0}));
  EXPECT_EQ(mapped<std::int8_t>(Mod, a, b), (Ints{1, 1, -1, 0, 0, -1, 0, 3}));
  EXPECT_EQ(mapped<std::int8_t>(Pow, a, b), (Ints{49, 49, 0, 0, 1, -1, 0, -13}));
  EXPECT_EQ(mapped<std::int8_t>(Abs, a), (Ints{7, 7, 7, -128, 5, 1, 0, 3}));
  cpu::for_each_instruction_set([] {
    std::vector<float> floats;
    std::vector<int> ints;
    for (int i = 0; i < 20; ++i) {
      floats.insert(floats.end(), {NAN, 3e9F, -INFINITY, -1.9F});
      ints.insert(ints.end(), {0, INT32_MAX, INT32_MIN, -1});
    }
    EXPECT_EQ(mapped<int>(Cast, floats), ints);
    const auto bytes = mapped<std::uint8_t>(Cast, floats);
    const auto shorts = mapped<std::int16_t>(Cast, floats);
    for (std::size_t i = 0; i < ints.size(); ++i) {
      EXPECT_EQ(bytes[i], std::clamp(ints[i], 0, 255));
      EXPECT_EQ(shorts[i], std::clamp(ints[i], -32768, 32767));
    }
  });
}

TEST(ScalarAccuracy, ComplexPowersAndSigns) {
  using Z = std::complex<double>;
  const std::vector<Z> z{{0, 1}, {0, 0}, {0, 0}, {3, 4}, {1, 1}};
  EXPECT_EQ(mapped<Z>(Pow, z, {2, 0, 2.5, 1, -2}), (std::vector<Z>{-1, 1, 0, {3, 4}, {0, -0.5}}));
  EXPECT_LT(std::abs(mapped<Z>(Pow, z, {Z(0, 1), 0, 0, 0, 0})[0] - std::exp(-std::numbers::pi / 2)),
            1e-16);
  EXPECT_LT(std::abs(mapped<Z>(Pow, z, {0, 0, 0, 0.5, 0})[3] - Z(2, 1)), 2e-15);
  EXPECT_EQ(mapped<Z>(Sign, z)[1], Z(0));
  EXPECT_EQ(mapped<Z>(Sign, z)[3], Z(0.6, 0.8));
}

}  // namespace
}  // namespace einloom
