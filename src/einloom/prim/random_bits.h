#pragma once

// The generator behind Hash and Uniform. Saved seeds depend on these bits: never change them.

#include <bit>
#include <cstdint>
#include <type_traits>

namespace einloom {

/// Threefry-2x32 with 20 rounds (Salmon et al., SC 2011); the low halves are the first words. It
/// needs only 32-bit adds, rotations and xors, which every vector unit and GPU has.
[[gnu::always_inline]] constexpr std::uint64_t threefry(std::uint64_t key, std::uint64_t counter) {
  const auto key0 = static_cast<std::uint32_t>(key);
  const auto key1 = static_cast<std::uint32_t>(key >> 32);
  const std::uint32_t key2 = key0 ^ key1 ^ 0x1bd11bdaU;
  std::uint32_t x = static_cast<std::uint32_t>(counter) + key0;
  std::uint32_t y = static_cast<std::uint32_t>(counter >> 32) + key1;
  const auto mix = [&](auto... rotations) { ((x += y, y = std::rotl(y, rotations) ^ x), ...); };
  mix(13, 15, 26, 6), x += key1, y += key2 + 1;
  mix(17, 29, 16, 24), x += key2, y += key0 + 2;
  mix(13, 15, 26, 6), x += key0, y += key1 + 3;
  mix(17, 29, 16, 24), x += key1, y += key2 + 4;
  mix(13, 15, 26, 6), x += key2, y += key0 + 5;
  return (std::uint64_t{y} << 32) | x;
}

/// The midpoint of one of 2^23 (float) or 2^52 (double) equal parts of (0, 1), by the top bits.
template <class T>
constexpr T uniform_from_bits(std::uint64_t bits) {
  if constexpr (std::is_same_v<T, float>) {
    const auto high = static_cast<std::uint32_t>(bits >> 32);
    return std::bit_cast<float>(0x3f800000U | (high >> 9)) - (1 - 0x1p-24F);
  } else {
    return std::bit_cast<double>(0x3ff0000000000000U | (bits >> 12)) - (1 - 0x1p-53);
  }
}

}  // namespace einloom
