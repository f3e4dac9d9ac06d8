#include "einloom/prim/overwrite.h"

#include "einloom/prim/map.h"

namespace einloom::prim {

Tensor overwrite(const Tensor& x, const Tensor& entry, const Tensor& index, const Dimension& dim,
                 const std::optional<Reordering>& reordering) {
  const Shape whole = reordering ? Shape{reordering->dim} : Shape();
  const Shape leading = Shape{dim} + whole;
  const Shape others = x.shape() - leading;
  expect_within("overwrite", leading, x.shape());
  expect_within("overwrite", entry.shape(), whole + others);
  expect_within("overwrite", index.shape(), others);
  std::vector<Tensor> operands{x, cast(entry, x.dtype()), cast(index, DType::Int64)};
  if (reordering) {
    expect_within("overwrite", reordering->origin.shape(), whole + others);
    expect_within("overwrite", reordering->begin.shape(), others);
    operands.push_back(cast(reordering->origin, DType::Int64));
    operands.push_back(cast(reordering->begin, DType::Int64));
  }
  std::vector<Shape> shapes;
  shapes.reserve(operands.size());
  for (const Tensor& operand : operands) shapes.push_back(operand.shape());
  return add_node(x.mesh(), std::make_shared<Overwrite>(), operands, {{x.dtype(), x.shape()}},
                  signature_by_name(leading + others, shapes, {x.shape()}, whole))[0];
}

}  // namespace einloom::prim
