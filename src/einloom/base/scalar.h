#pragma once

#include <array>
#include <bit>
#include <complex>
#include <concepts>
#include <cstdint>
#include <variant>

#include "einloom/base/element.h"

namespace einloom {

/// One number that, like a Python number, has a kind but no width.
class Scalar {
 public:
  Scalar() = default;
  Scalar(bool value) : value_(value) {}
  Scalar(std::signed_integral auto value) : value_(std::int64_t{value}) {}
  Scalar(std::unsigned_integral auto value) : value_(std::uint64_t{value}) {}
  Scalar(std::floating_point auto value) : value_(static_cast<double>(value)) {}
  Scalar(ComplexElement auto value) : value_(std::complex<double>(value)) {}
  Scalar(HalfElement auto value) : value_(convert_element<double>(value)) {}

  /// The widest type of this number's kind.
  DType dtype() const {
    return std::visit([]<class T>(T) { return dtype_of<T>(); }, value_);
  }

  template <class T>
  T as() const {
    return std::visit([](auto value) { return convert_element<T>(value); }, value_);
  }

  /// This number as an element of `dtype` holds it.
  Scalar rounded_to(DType dtype) const {
    return visit_dtype(dtype, [&]<class T>(T) { return Scalar(as<T>()); });
  }

  /// Unlike numbers, these tell zeros of either sign apart, and a NaN equals itself.
  using Bits = std::array<std::uint64_t, 3>;
  Bits bits() const {
    const auto number = as<std::complex<double>>();
    return {as<std::uint64_t>(), std::bit_cast<std::uint64_t>(number.real()),
            std::bit_cast<std::uint64_t>(number.imag())};
  }

 private:
  std::variant<std::int64_t, std::uint64_t, double, std::complex<double>, bool> value_;
};

}  // namespace einloom
