#pragma once

#include <cstdint>
#include <string_view>

#include "einloom/ir/primitive.h"
#include "einloom/prim/scalar_function.h"

namespace einloom::prim {

/// The types that a function takes. Where it takes floats but no integers, these become float32.
enum class Domain : std::uint8_t { Any, Ordered, Number, RealNumber, Inexact, Float, Bool };

enum class Yields : std::uint8_t { Same, Bool, Real, Complex };

/// One use of a function: y = f(x, other) or f(other, x), as `operand` says, and y's gradient g.
struct Slope {
  const Backward& backward;
  int operand;
  const Tensor& x;
  const Tensor& other;
  const Tensor& y;
  const Tensor& g;
};

struct ScalarRow {
  ScalarFunction function;
  std::string_view name;
  Domain domain;
  Yields yields;
  /// The gradient of x; null where it is zero.
  Gradient (*gradient)(const Slope&);
};

const ScalarRow& row_of(ScalarFunction function);

}  // namespace einloom::prim
