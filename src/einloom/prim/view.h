#pragma once

#include "einloom/base/scalar.h"
#include "einloom/ir/primitive.h"

namespace einloom::prim {

/// y[f] = x[map(f)], always in bounds: a transpose, broadcast, slice, diagonal or sliding window.
/// It copies nothing, unless the layout makes it.
class View final : public Primitive {
 public:
  explicit View(bool stops_gradient) : stops_gradient_(stops_gradient) {}
  std::string_view name() const override { return stops_gradient_ ? "stop_gradient" : "view"; }
  bool is_linear(Combiner /*combiner*/) const override { return true; }
  bool crosses_meshes() const override { return true; }
  bool blocks_gradient() const override { return stops_gradient_; }

 private:
  Gradient gradient(const Backward& backward, int operand) const override;

  bool stops_gradient_;
};

/// The adjoint of View: y[map(f)] = x[f], summed where points collide, and `fill` elsewhere.
class Unview final : public Primitive {
 public:
  explicit Unview(Scalar fill) : fill(fill) {}
  std::string_view name() const override { return "unview"; }

  const Scalar fill;

 private:
  Gradient gradient(const Backward& backward, int operand) const override;
};

/// `map` leads from the axes of `shape` to those of `x`. The result lives on `mesh`, or else x's.
Tensor view(const Tensor& x, const Shape& shape, IndexMap map, std::optional<Mesh> mesh = {});

/// `map` leads from the axes of `x`, to those of `shape`, and uses all that are longer than 1. A
/// `fill` other than zero is only for maps that send each axis of `x` to axes of its own.
Tensor unview(const Tensor& x, const Shape& shape, IndexMap map, Scalar fill = 0);

/// `x` with the dimensions of `shape`, which has all of x's, in any order.
Tensor broadcast(const Tensor& x, const Shape& shape);

/// `x` with its axes, in order, named as those of `shape` are.
Tensor rename(const Tensor& x, const Shape& shape);

}  // namespace einloom::prim

namespace einloom {

/// `x`, as a constant to `gradients`.
Tensor stop_gradient(const Tensor& x);

}  // namespace einloom
