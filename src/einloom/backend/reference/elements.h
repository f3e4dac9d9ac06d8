#pragma once

// The element of a kernel's operand or result at one point of its loops.

#include <numeric>

#include "einloom/program/program.h"

namespace einloom::reference {

inline Index offset_at(const Extents& strides, const Extents& point) {
  return std::inner_product(point.begin(), point.end(), strides.begin(), Index{0});
}

template <class Wide>
Wide read(const StridedAccess& access, const void* data, const Extents& point) {
  const Index offset = offset_at(access.strides, point);
  return visit_dtype(access.dtype, [&]<class T>(T) {
    return convert_element<Wide>(static_cast<const T*>(data)[offset]);
  });
}

template <class Wide>
void write(const StridedAccess& access, void* data, const Extents& point, Wide value) {
  const Index offset = offset_at(access.strides, point);
  visit_dtype(access.dtype,
              [&]<class T>(T) { static_cast<T*>(data)[offset] = convert_element<T>(value); });
}

}  // namespace einloom::reference
