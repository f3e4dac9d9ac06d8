#pragma once

// The element of a kernel's operand or result at one point of its loops.

#include "einloom/program/program.h"

namespace einloom::reference {

inline Index offset_at(const StridedAccess& access, const Extents& point) {
  Index offset = 0;
  for (std::size_t loop = 0; loop < point.size(); ++loop) {
    offset += point[loop] * access.strides[loop];
  }
  return offset;
}

template <class Wide>
Wide read(const StridedAccess& access, const void* data, const Extents& point) {
  const Index offset = offset_at(access, point);
  return visit_dtype(access.dtype, [&]<class T>(T) {
    return convert_element<Wide>(static_cast<const T*>(data)[offset]);
  });
}

template <class Wide>
void write(const StridedAccess& access, void* data, const Extents& point, Wide value) {
  const Index offset = offset_at(access, point);
  visit_dtype(access.dtype,
              [&]<class T>(T) { static_cast<T*>(data)[offset] = convert_element<T>(value); });
}

}  // namespace einloom::reference
