#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "einloom/base/extents.h"

namespace einloom {

/// A shape in which an empty entry is a size that isn't known.
using PartialShape = std::vector<std::optional<Index>>;

inline PartialShape known_shape(std::span<const Index> sizes) {
  return {sizes.begin(), sizes.end()};
}

/// Throws ValueError, in the name of `function`, if a size is negative.
void check_sizes(const PartialShape& shape, std::string_view function);

/// As Python prints it: "(2, None)".
std::string to_string(const PartialShape& shape);

}  // namespace einloom
