#include "einloom/prim/overwrite.h"

#include "einloom/prim/map.h"

namespace einloom::prim {

Tensor overwrite(const Tensor& x, const Tensor& entry, const Tensor& index, const Dimension& dim) {
  const Shape others = x.shape() - Shape{x.shape().get_dim_by_name(dim)};
  expect_within("overwrite", entry.shape(), others);
  expect_within("overwrite", index.shape(), others);
  return add_node(x.mesh(), std::make_shared<Overwrite>(),
                  {x, cast(entry, x.dtype()), cast(index, DType::Int64)}, {{x.dtype(), x.shape()}},
                  signature_by_name(Shape{dim} + others, {x.shape(), entry.shape(), index.shape()},
                                    {x.shape()}))[0];
}

}  // namespace einloom::prim
