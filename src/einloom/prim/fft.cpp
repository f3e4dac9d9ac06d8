#include "einloom/prim/fft.h"

#include <cmath>

#include "einloom/prim/input.h"
#include "einloom/prim/map.h"

namespace einloom::prim {

double Fft::flops(const Extents& extents) const {
  double points = static_cast<double>(length);
  for (int i = 0; i < std::ssize(extents); ++i) {
    if (i != axis && i != result_factor(extents.size())) points *= static_cast<double>(extents[i]);
  }
  return (is_real() ? 2.5 : 5) * points * std::log2(static_cast<double>(length));
}

Gradient Fft::gradient(const Backward& backward, int /*operand*/) const {
  const Shape& shape = backward.operands[0].shape();
  const Tensor& g = backward.upstream();
  const Dimension to = (g.shape() - (shape - Shape{shape[axis]}))[0];
  const auto adjoint = [&](const Tensor& upstream, Kind opposite) {
    return fft(upstream, opposite, to, shape[axis], shape, scale);
  };
  if (!is_real()) return adjoint(g, is_forward() ? Kind::Backward : Kind::Forward);

  // Every frequency of a half spectrum but 0 and n/2 also stands for its mirror image.
  const Tensor frequency = iota(g.mesh(), {is_forward() ? to : shape[axis]});
  const Tensor is_alone = equal(frequency, 0) + equal(2 * frequency, length);
  const Tensor count = cast(where(is_alone, 1, 2), real_type(g.dtype()));
  if (is_forward()) return adjoint(g * (1 / count), Kind::RealBackward);
  return adjoint(g, Kind::RealForward) * count;
}

Tensor fft(const Tensor& x, Fft::Kind kind, const Dimension& from, const Dimension& to,
           const Shape& shape, double scale) {
  const int axis = x.shape().axis_of(from);
  const bool to_real = kind == Fft::Kind::RealBackward;
  const auto primitive = std::make_shared<Fft>(kind, axis, to_real ? to.size : from.size, scale);
  Signature signature = signature_by_name(x.shape(), {x.shape()}, {x.shape()}, {from});
  if (primitive->is_real()) signature.factors.push_back({from.name, to.size, Role::Whole});
  for (int i = 0; i < shape.ndims(); ++i) {
    signature.results[0][i] =
        IndexExpr::of(shape[i] == to ? primitive->result_factor(signature.factors.size())
                                     : x.shape().axis_of(shape[i]));
  }
  const DType dtype = to_real ? real_type(x.dtype()) : promote(x.dtype(), DType::Complex64);
  return add_node(x.mesh(), primitive, {x}, {{dtype, shape}}, std::move(signature))[0];
}

}  // namespace einloom::prim
