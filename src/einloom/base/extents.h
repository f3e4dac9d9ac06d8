#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace einloom {

using Index = std::int64_t;
/// Sizes, strides or coordinates: one number per axis.
using Extents = std::vector<Index>;

/// The product of sizes. Throws ValueError if one is negative or the product overflows.
Index element_count(std::span<const Index> sizes);

/// The strides, in elements, of a dense C-ordered array.
Extents row_major_strides(std::span<const Index> sizes);

/// As Python prints a tuple: "(2, 3)".
std::string to_string(std::span<const Index> sizes);

constexpr Index divide_up(Index count, Index divisor) { return (count + divisor - 1) / divisor; }
constexpr Index round_up(Index count, Index step) { return divide_up(count, step) * step; }

/// Steps `position` through `sizes` in C order. Returns false once it has wrapped round to zeros.
inline bool next_position(std::span<Index> position, std::span<const Index> sizes) {
  for (std::size_t axis = sizes.size(); axis-- > 0;) {
    if (++position[axis] < sizes[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

}  // namespace einloom
