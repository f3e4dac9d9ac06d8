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
/// The result calls that dimension `joined_name`.
Tensor concat(const std::vector<Tensor>& operands, const std::string& name,
              const std::string& joined_name);

}  // namespace einloom::prim
