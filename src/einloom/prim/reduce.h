#pragma once

#include "einloom/ir/primitive.h"

namespace einloom::prim {

/// Combines the elements along the reduced factors.
class Reduce final : public Primitive {
 public:
  explicit Reduce(Combiner combiner) : combiner(combiner) {}
  std::string_view name() const override { return name_of(combiner); }
  bool is_linear(Combiner partial) const override { return partial == combiner; }
  int flops_per_point() const override { return 1; }

  const Combiner combiner;

 private:
  Gradient gradient(const Backward& backward, int operand) const override;
};

/// Reduces `x` to `shape`, some of its dimensions in any order.
Tensor reduce(const Tensor& x, const Shape& shape, Combiner combiner = Combiner::Sum);

}  // namespace einloom::prim
