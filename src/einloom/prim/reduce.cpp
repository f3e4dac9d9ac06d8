#include "einloom/prim/reduce.h"

#include "einloom/base/fail.h"
#include "einloom/prim/map.h"
#include "einloom/prim/view.h"

namespace einloom::prim {

Gradient Reduce::gradient(const Backward& backward, int /*operand*/) const {
  const Tensor& g = backward.upstream();
  if (combiner == Combiner::Sum) return g;
  // Ties share the gradient.
  const Tensor chosen = equal(backward.operands[0], backward.results[0]);
  const Tensor ties = reduce(cast(chosen, accumulator_type(g.dtype())), g.shape());
  return where(chosen, g / ties, 0);
}

Tensor reduce(const Tensor& x, const Shape& shape, Combiner combiner) {
  expect_within(name_of(combiner), shape, x.shape());
  if (combiner != Combiner::Sum && is_complex(x.dtype())) {
    fail<TypeError>("{}: complex numbers have no order", name_of(combiner));
  }
  if (shape.ndims() == x.shape().ndims()) return broadcast(x, shape);
  Signature signature = signature_by_name(x.shape(), {x.shape()}, {shape});
  signature.combiner = combiner;
  return add_node(x.mesh(), std::make_shared<Reduce>(combiner), {x}, {{x.dtype(), shape}},
                  std::move(signature))[0];
}

}  // namespace einloom::prim
