#pragma once

#include <cstddef>
#include <vector>

#include "einloom/base/dtype.h"
#include "einloom/base/extents.h"

namespace einloom::cpu::contract {

/// Whether converting between the two types changes no bit.
constexpr bool same_bits(DType a, DType b) {
  return a == b || (is_integer(a) && is_integer(b) && size_of(a) == size_of(b));
}

/// Converts contiguous elements as convert_element does: to `through`, and from there to `to`.
class Conversion {
 public:
  using Step = void (*)(const std::byte* from, std::byte* to, Index count);

  Conversion() = default;
  Conversion(DType from, DType through, DType to);

  bool is_needed() const { return !steps_.empty(); }
  void operator()(const std::byte* from, std::byte* to, Index count) const;

 private:
  void append(DType from, DType to);

  std::vector<Step> steps_;
  Index from_bytes_ = 0;
  Index to_bytes_ = 0;
};

}  // namespace einloom::cpu::contract
