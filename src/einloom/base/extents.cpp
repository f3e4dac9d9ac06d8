#include "einloom/base/extents.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "einloom/base/fail.h"

namespace einloom {

Index element_count(std::span<const Index> sizes) {
  // Zeros are left out of the product so that the strides of an empty array can't overflow either.
  Index count = 1;
  bool empty = false;
  for (const Index size : sizes) {
    if (size < 0) fail("the shape {} has a negative size.", to_string(sizes));
    empty |= size == 0;
    if (__builtin_mul_overflow(count, std::max<Index>(size, 1), &count)) {
      fail("the shape {} has more elements than a 64-bit number can count.", to_string(sizes));
    }
  }
  return empty ? 0 : count;
}

Extents row_major_strides(std::span<const Index> sizes) {
  Extents strides(sizes.size());
  Index stride = 1;
  for (std::size_t axis = sizes.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<Index>(sizes[axis], 1);
  }
  return strides;
}

std::string to_string(std::span<const Index> sizes) {
  return fmt::format("({}{})", fmt::join(sizes, ", "), sizes.size() == 1 ? "," : "");
}

}  // namespace einloom
