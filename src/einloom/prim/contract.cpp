#include "einloom/prim/contract.h"

#include "einloom/prim/map.h"
#include "einloom/prim/view.h"

namespace einloom::prim {

Gradient Contract::gradient(const Backward& backward, int operand) const {
  const Tensor& x = backward.operands[operand];
  const Tensor& other = backward.operands[1 - operand];
  const Tensor& g = backward.upstream();
  const Shape only_in_x = x.shape() - other.shape() - g.shape();
  const bool drops_phase = is_complex(g.dtype()) && !is_complex(x.dtype());
  return contract(g, conj(other), x.shape() - only_in_x, drops_phase ? g.dtype() : x.dtype());
}

Tensor contract(const Tensor& a, const Tensor& b, const Shape& shape, DType dtype,
                std::optional<DType> accumulator) {
  const Shape space = merge("einsum", a.shape(), b.shape());
  expect_within("einsum", shape, space);
  // A product without a sum is elementwise, and so it fuses.
  if (shape.ndims() == space.ndims() && a.dtype() == dtype && b.dtype() == dtype) {
    if (broadcast_shape("einsum", {a, b}) == shape) return a * b;
    return broadcast(a, shape) * b;
  }
  Signature signature = signature_by_name(space, {a.shape(), b.shape()}, {shape});
  signature.accumulator =
      accumulator.value_or(accumulator_type(promote(promote(a.dtype(), b.dtype()), dtype)));
  return add_node(a.mesh(), std::make_shared<Contract>(), {a, b}, {{dtype, shape}},
                  std::move(signature))[0];
}

}  // namespace einloom::prim
