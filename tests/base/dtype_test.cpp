#include "einloom/base/dtype.h"

#include <gtest/gtest.h>

#include <cmath>

#include "einloom/base/element.h"
#include "einloom/base/error.h"

namespace einloom {
namespace {

TEST(DType, PromotesAsNumPyDoes) {
  const char* const cases[][3] = {
      {"bool", "int8", "int8"},           {"uint8", "int8", "int16"},
      {"uint64", "int8", "float64"},      {"int8", "float16", "float16"},
      {"int16", "float16", "float32"},    {"int32", "float32", "float64"},
      {"float16", "bfloat16", "float32"}, {"float64", "complex64", "complex128"},
      {"int16", "complex64", "complex64"}};
  for (const auto& [a, b, expected] : cases) {
    EXPECT_EQ(name_of(promote(parse_dtype(a), parse_dtype(b))), expected) << a << " " << b;
    EXPECT_EQ(name_of(promote(parse_dtype(b), parse_dtype(a))), expected) << b << " " << a;
  }
  EXPECT_THROW(parse_dtype("float128"), TypeError);
}

template <class Half>
void expect_round_trips_and_even_ties() {
  for (int bits = 0; bits < 0xffff; ++bits) {
    const auto low = static_cast<float>(std::bit_cast<Half>(static_cast<std::uint16_t>(bits)));
    const auto high = static_cast<float>(std::bit_cast<Half>(static_cast<std::uint16_t>(bits + 1)));
    if (std::isnan(low)) {
      ASSERT_TRUE(std::isnan(static_cast<float>(Half(low))));
      continue;
    }
    ASSERT_EQ(Half(low).bits, bits);
    if (std::isfinite(high)) {
      ASSERT_EQ(Half(low + (high - low) / 2).bits, bits + bits % 2);
    }
  }
}

TEST(Half, RoundsToNearestEven) {
  expect_round_trips_and_even_ties<Float16>();
  expect_round_trips_and_even_ties<BFloat16>();
  EXPECT_EQ(static_cast<float>(Float16(65519.F)), 65504.F);
  EXPECT_EQ(static_cast<float>(Float16(65520.F)), INFINITY);
}

TEST(Element, FloatsSaturateIntegers) {
  EXPECT_EQ(convert_element<std::int32_t>(1e30F), INT32_MAX);
  EXPECT_EQ(convert_element<std::uint8_t>(-3.0), 0);
  EXPECT_EQ(convert_element<std::int64_t>(NAN), 0);
}

}  // namespace
}  // namespace einloom
