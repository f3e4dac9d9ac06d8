#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "einloom/base/scalar.h"
#include "einloom/ir/primitive.h"
#include "einloom/prim/scalar_function.h"

namespace einloom {

/// A tensor, or a number that takes the type of the tensors beside it.
class Operand {
 public:
  Operand(Tensor tensor) : value_(std::move(tensor)) {}
  template <std::convertible_to<Scalar> Number>
  Operand(Number number) : value_(Scalar(number)) {}

  const Tensor* tensor() const { return std::get_if<Tensor>(&value_); }
  const Scalar* number() const { return std::get_if<Scalar>(&value_); }

 private:
  std::variant<Tensor, Scalar> value_;
};

namespace prim {

/// A scalar function at every point, of operands that broadcast by name.
class Map final : public Primitive {
 public:
  explicit Map(ScalarFunction function) : function(function) {}
  std::string_view name() const override;
  bool is_linear(Combiner combiner) const override;
  bool blocks_gradient() const override;
  int flops_per_point() const override { return 1; }

  const ScalarFunction function;

 private:
  Gradient gradient(const Backward& backward, int operand) const override;
};

/// The dimensions of the first operand of the highest rank, and then the others'.
Shape broadcast_shape(std::string_view operation, const std::vector<Tensor>& operands);

/// A Map of operands that already have the types that `function` takes.
Tensor map(ScalarFunction function, const std::vector<Tensor>& operands, DType dtype);

/// A Map of operands that it first brings to their common type.
Tensor apply(ScalarFunction function, const std::vector<Operand>& operands);

/// NumPy's promotion, but an integer beside a float takes the float's type, and a number takes the
/// tensors' type unless its kind is higher; then it gives int32, float32 or their complex type.
DType common_type(const std::vector<Operand>& operands);

}  // namespace prim

/// Integers wrap; floats saturate; a complex number gives a real type its real part.
Tensor cast(const Tensor& x, DType dtype);

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);
Tensor operator%(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);
Tensor operator-(const Tensor& x);

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);
Tensor equal(const Operand& a, const Operand& b);
/// The complex conjugate; a real tensor is returned as it is.
Tensor conj(const Tensor& x);

}  // namespace einloom
