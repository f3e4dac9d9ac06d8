#include "einloom/prim/parts.h"

namespace einloom::prim {

Signature stage_signature(std::vector<Factor> leading, const Shape& rows) {
  for (const auto& [name, size] : rows) leading.push_back({name, size});
  return {std::move(leading)};
}

IndexMap rows_then(const Shape& rows, const std::vector<int>& leading) {
  IndexMap map;
  for (int axis = 0; axis < rows.ndims(); ++axis)
    map.push_back(IndexExpr::of(kStageFactors + axis));
  for (const int factor : leading) map.push_back(IndexExpr::of(factor));
  return map;
}

IndexMap rows_around(const Shape& shape, int axis) {
  IndexMap map = rows_then(shape - Shape{shape[axis]}, {});
  map.insert(map.begin() + axis, IndexExpr::of(0));
  return map;
}

Shape summary_shape(const Shape& rows) {
  return rows + Shape{{rows.unused_name("_part"), kMostParts}};
}

}  // namespace einloom::prim
