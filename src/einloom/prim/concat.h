#pragma once

#include "einloom/ir/primitive.h"

namespace einloom::prim {

/// Joins operands along an axis. Each point of the factors is in the bounds of exactly one.
class Concat final : public Primitive {
 public:
  explicit Concat(int axis) : axis(axis) {}
  std::string_view name() const override { return "concat"; }

  const int axis;

 private:
  Gradient gradient(const Backward& backward, int operand) const override;
};

/// The operands have one type and, apart from the size of `name`, the same dimensions in any order.
Tensor concat(const std::vector<Tensor>& operands, const std::string& name);

}  // namespace einloom::prim
