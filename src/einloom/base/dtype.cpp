#include "einloom/base/dtype.h"

#include <algorithm>
#include <string>

#include "einloom/base/fail.h"

namespace einloom {
namespace {

// The first type of this kind that has at least `bytes`, or float64 when no integer is that wide.
DType smallest(DTypeKind kind, int bytes) {
  for (std::size_t i = 0; i < kDTypes.size(); ++i) {
    if (kDTypes[i].kind == kind && kDTypes[i].bytes >= bytes) return static_cast<DType>(i);
  }
  return DType::Float64;
}

}  // namespace

DType parse_dtype(std::string_view name) {
  std::string known;
  for (std::size_t i = 0; i < kDTypes.size(); ++i) {
    if (kDTypes[i].name == name) return static_cast<DType>(i);
    known.append(i == 0 ? "" : ", ").append(kDTypes[i].name);
  }
  fail<TypeError>("unsupported dtype \"{}\". Use one of {}.", name, known);
}

DType promote(DType a, DType b) {
  if (kind_of(a) > kind_of(b)) std::swap(a, b);
  if (a == b || a == DType::Bool) return b;
  if (is_half(a) && is_half(b)) return DType::Float32;

  // The width that a type of b's kind needs to hold every value of a.
  int bytes = size_of(a);
  if (is_integer(a) && kind_of(a) != kind_of(b)) bytes *= 2;
  if (is_inexact(b) && !is_complex(a)) bytes = std::min(bytes, 8) * (is_complex(b) ? 2 : 1);
  return size_of(b) >= bytes ? b : smallest(kind_of(b), bytes);
}

}  // namespace einloom
