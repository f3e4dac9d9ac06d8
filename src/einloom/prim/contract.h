#pragma once

#include "einloom/ir/primitive.h"

namespace einloom::prim {

/// The sum of two operands' products along the reduced factors, in the signature's accumulator.
class Contract final : public Primitive {
 public:
  std::string_view name() const override { return "einsum"; }
  int flops_per_point() const override { return 2; }

 private:
  Gradient gradient(const Backward& backward, int operand) const override;
};

/// Sums a · b over the dimensions that `shape` lacks, in `accumulator` (by default that of the
/// three types together), and rounds once to `dtype`.
Tensor contract(const Tensor& a, const Tensor& b, const Shape& shape, DType dtype,
                std::optional<DType> accumulator = {});

}  // namespace einloom::prim
