#pragma once

// Numbers reach the half types by way of float. Rounding to nearest twice could turn what is just
// past a tie into a tie, so the first step rounds to odd. The GPU's kernels use this file too.

#include <bit>
#include <cstdint>
#include <type_traits>

namespace einloom {

/// Clears the lowest `count` bits, and sets the next one if any of them was set.
constexpr std::uint64_t round_bits_to_odd(std::uint64_t bits, int count) {
  const std::uint64_t low = (std::uint64_t{1} << count) - 1;
  return (bits | ((bits & low) + low)) & ~low;
}

/// A float whose nearest float16 and bfloat16 are those of the real number `value`.
template <class T>
inline float float_for_halves(T value) {
  if constexpr (std::is_same_v<T, float> || sizeof(T) < sizeof(float)) {
    return static_cast<float>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    // Leaves 13 bits: two more than float16 has, and so few that a subnormal float holds them.
    const std::uint64_t bits = round_bits_to_odd(std::bit_cast<std::uint64_t>(value), 40);
    return static_cast<float>(std::bit_cast<double>(bits));
  } else {
    const auto nearest = static_cast<double>(value);
    if (sizeof(T) < sizeof(double) || (nearest > -0x1p53 && nearest < 0x1p53)) {
      return float_for_halves(nearest);
    }
    const auto exact =
        static_cast<T>(round_bits_to_odd(static_cast<std::uint64_t>(value), 64 - 53));
    return float_for_halves(static_cast<double>(exact));
  }
}

}  // namespace einloom
