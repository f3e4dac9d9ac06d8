#pragma once

#include <bit>
#include <cstdint>

namespace einloom {

// Storage types: arithmetic happens in float. Narrowing rounds to nearest, ties to even. The
// conversions have no branches that a compiler can't turn into selects, so loops of them vectorise.

struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t rounded = (wide + 0x7fffU + ((wide >> 16) & 1U)) >> 16;
    const bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<std::uint16_t>(is_nan ? (wide >> 16) | 0x40U : rounded);
  }
  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

struct Float16 {
  std::uint16_t bits;

  Float16() = default;
  explicit Float16(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = wide & 0x7fffffffU;
    const std::uint32_t normal = (magnitude - kBiasGap + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    // The last bit of 0.5f is worth 2^-24, float16's smallest step, so this sum does the rounding.
    const std::uint32_t subnormal =
        std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
    std::uint32_t narrow = magnitude < kSmallestNormal ? subnormal : normal;
    narrow = magnitude >= kOverflow ? 0x7c00U : narrow;
    narrow = magnitude > 0x7f800000U ? 0x7e00U : narrow;
    bits = static_cast<std::uint16_t>(narrow | ((wide >> 16) & 0x8000U));
  }
  explicit operator float() const {
    const std::uint32_t magnitude = bits & 0x7fffU;
    const float subnormal = static_cast<float>(static_cast<std::int32_t>(magnitude)) * 0x1p-24F;
    std::uint32_t wide = (magnitude << 13) + (magnitude >= 0x7c00U ? 2 * kBiasGap : kBiasGap);
    wide = magnitude < 0x400U ? std::bit_cast<std::uint32_t>(subnormal) : wide;
    return std::bit_cast<float>(wide | ((bits & 0x8000U) << 16));
  }

 private:
  // As bit patterns of floats.
  static constexpr std::uint32_t kBiasGap = (127U - 15U) << 23;
  static constexpr std::uint32_t kSmallestNormal = (127U - 14U) << 23;
  static constexpr std::uint32_t kOverflow = (127U + 16U) << 23;
};

}  // namespace einloom
