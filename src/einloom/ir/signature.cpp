#include "einloom/ir/signature.h"

#include <algorithm>

namespace einloom {

Extents Signature::extents() const {
  Extents sizes(factors.size());
  std::ranges::transform(factors, sizes.begin(), &Factor::extent);
  return sizes;
}

IndexMap map_by_name(const Shape& shape, const Shape& space) {
  IndexMap map;
  map.reserve(shape.ndims());
  for (const Dimension& dim : shape) map.push_back(IndexExpr::of(space.axis_of(dim)));
  return map;
}

Signature signature_by_name(const Shape& space, const std::vector<Shape>& operands,
                            const std::vector<Shape>& results, const Shape& whole) {
  Signature signature;
  for (const auto& [name, size] : space) {
    const Role splittable = results[0].contains(name) ? Role::Parallel : Role::Reduced;
    signature.factors.push_back({name, size, whole.contains(name) ? Role::Whole : splittable});
  }
  for (const Shape& shape : operands) signature.operands.push_back(map_by_name(shape, space));
  for (const Shape& shape : results) signature.results.push_back(map_by_name(shape, space));
  return signature;
}

}  // namespace einloom
