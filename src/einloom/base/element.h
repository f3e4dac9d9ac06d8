#pragma once

// The C++ type behind each DType, and conversions between them.

#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "einloom/base/dtype.h"
#include "einloom/base/half.h"
#include "einloom/base/odd_rounding.h"

namespace einloom {

template <class T>
concept HalfElement = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
template <class T>
concept ComplexElement =
    std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;
template <class T>
concept IntegerElement = std::is_integral_v<T> && !std::is_same_v<T, bool>;

/// Calls `visitor(T{})` with the element type of `dtype`.
template <class Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  // clang-format off
  switch (dtype) {
    case DType::Bool: return visitor(bool{});
    case DType::Int8: return visitor(std::int8_t{});
    case DType::Int16: return visitor(std::int16_t{});
    case DType::Int32: return visitor(std::int32_t{});
    case DType::Int64: return visitor(std::int64_t{});
    case DType::UInt8: return visitor(std::uint8_t{});
    case DType::UInt16: return visitor(std::uint16_t{});
    case DType::UInt32: return visitor(std::uint32_t{});
    case DType::UInt64: return visitor(std::uint64_t{});
    case DType::Float16: return visitor(Float16{});
    case DType::BFloat16: return visitor(BFloat16{});
    case DType::Float32: return visitor(float{});
    case DType::Float64: return visitor(double{});
    case DType::Complex64: return visitor(std::complex<float>{});
    case DType::Complex128: break;
  }
  // clang-format on
  return visitor(std::complex<double>{});
}

template <class T>
consteval DType dtype_of() {
  auto dtype = DType::Bool;
  while (!visit_dtype(dtype, []<class U>(U) { return std::is_same_v<T, U>; })) {
    dtype = static_cast<DType>(static_cast<int>(dtype) + 1);
  }
  return dtype;
}

/// Converts one element, never with undefined behaviour: integers wrap, a float that an integer
/// can't hold saturates (NaN gives 0), and a complex number gives a real type its real part.
template <class To, class From>
inline To convert_element(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (HalfElement<From>) {
    return convert_element<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (ComplexElement<From> && ComplexElement<To>) {
    return To(value);
  } else if constexpr (ComplexElement<From>) {
    return convert_element<To>(value.real());
  } else if constexpr (ComplexElement<To>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (HalfElement<To>) {
    return To(float_for_halves(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return std::isnan(value) ? To{} : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace einloom
