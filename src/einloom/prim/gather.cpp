#include "einloom/prim/gather.h"

#include "einloom/base/fail.h"
#include "einloom/prim/map.h"

namespace einloom::prim {
namespace {

Tensor add_indexed(std::shared_ptr<const Primitive> primitive, const Tensor& data,
                   const Tensor& indices, const Shape& space, const Shape& shape) {
  if (!is_integer(indices.dtype())) {
    fail<TypeError>("{}: the indices {} are {}, not integers", primitive->name(),
                    to_string(indices), name_of(indices.dtype()));
  }
  expect_within(primitive->name(), shape, space);
  const bool fits_int32 = promote(indices.dtype(), DType::Int32) == DType::Int32;
  Signature signature = signature_by_name(space, {data.shape(), indices.shape()}, {shape});
  // All but one of a gather's partial results are zero, so they need no wider type.
  if (dynamic_cast<const Gather*>(primitive.get()) != nullptr) signature.accumulator = data.dtype();
  return add_node(data.mesh(), std::move(primitive),
                  {data, cast(indices, fits_int32 ? DType::Int32 : DType::Int64)},
                  {{data.dtype(), shape}}, std::move(signature))[0];
}

Dimension hot_dimension(const Backward& backward) {
  const Factor& factor = backward.signature.factors[0];
  return {factor.name, factor.extent};
}

}  // namespace

Gradient Gather::gradient(const Backward& backward, int /*operand*/) const {
  return scatter(backward.upstream(), backward.operands[1], hot_dimension(backward),
                 backward.operands[0].shape());
}

Gradient Scatter::gradient(const Backward& backward, int /*operand*/) const {
  const Tensor& g = backward.upstream();
  const Tensor& indices = backward.operands[1];
  const Dimension dim = hot_dimension(backward);
  const Shape& preferred = backward.operands[0].shape();
  const Shape shape = merge("gather", indices.shape(), g.shape() - Shape{dim});
  return gather(g, indices, dim, merge("gather", preferred - (preferred - shape), shape));
}

Tensor gather(const Tensor& table, const Tensor& indices, const Dimension& dim,
              const Shape& shape) {
  const Shape kept = merge("gather", indices.shape(), table.shape() - Shape{dim});
  expect_within("gather", kept, shape);
  return add_indexed(std::make_shared<Gather>(), table, indices, Shape{dim} + kept, shape);
}

Tensor scatter(const Tensor& updates, const Tensor& indices, const Dimension& dim,
               const Shape& shape) {
  const Shape space = Shape{dim} + merge("scatter", indices.shape(), updates.shape());
  const DType dtype = updates.dtype();
  const bool is_narrow_integer = !is_float(dtype) && size_of(dtype) < 4;
  const Tensor terms = is_narrow_integer ? cast(updates, DType::Int32) : updates;
  return cast(add_indexed(std::make_shared<Scatter>(), terms, indices, space, shape), dtype);
}

}  // namespace einloom::prim
