#pragma once

#include "einloom/ir/primitive.h"

namespace einloom::prim {

/// Running sums along factor 0, of float32, float64, or 32- or 64-bit integers. Factor 1 is this
/// processor's part of factor 0, and factor 2 runs over all the parts. Operand 1 has each part's
/// total, as float64 for floats; the sums start from those of the parts that come earlier.
class Cumulate final : public Primitive {
 public:
  Cumulate(bool exclusive, bool reverse) : exclusive(exclusive), reverse(reverse) {}
  std::string_view name() const override { return "cumulate"; }

  const bool exclusive;  ///< Each sum stops short of its own element.
  const bool reverse;    ///< The sums run from the end.

 private:
  Gradient gradient(const Backward& backward, int operand) const override;
};

/// `x` has one of Cumulate's types.
Tensor cumulate(const Tensor& x, const Dimension& dim, bool exclusive, bool reverse);

}  // namespace einloom::prim
