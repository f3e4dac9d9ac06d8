#pragma once

#include "einloom/ir/primitive.h"

namespace einloom::prim {

// Both have the signature of an einsum with one-hot indices, whose hot dimension is factor 0. So a
// split table gives partial sums, and an index that is out of range touches nothing. Operand 1
// holds the indices, as int32 or int64.

/// y[b, d] = table[indices[b], d], or zero.
class Gather final : public Primitive {
 public:
  std::string_view name() const override { return "gather"; }

 private:
  Gradient gradient(const Backward& backward, int operand) const override;
};

/// y[indices[b], d] += updates[b, d], from zeros. An integer type has at least 32 bits.
class Scatter final : public Primitive {
 public:
  std::string_view name() const override { return "scatter"; }

 private:
  Gradient gradient(const Backward& backward, int operand) const override;
};

/// `shape` has the dimensions of `indices` and those of `table` but `dim`, in any order.
Tensor gather(const Tensor& table, const Tensor& indices, const Dimension& dim, const Shape& shape);

/// `shape` has `dim`, and any of the other operands' dimensions; the rest are summed.
Tensor scatter(const Tensor& updates, const Tensor& indices, const Dimension& dim,
               const Shape& shape);

}  // namespace einloom::prim
