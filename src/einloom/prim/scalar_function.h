#pragma once

#include <cstdint>

namespace einloom {

/// The elementwise functions. Unless a comment says otherwise, the operands and the result have one
/// type, and the values are NumPy's. Integers wrap. Half types compute in float32 and round once
/// per function, so fusion never changes a value.
enum class ScalarFunction : std::uint8_t {
  // Any type.
  Cast,  ///< To any type, as convert_element does.
  Add,
  Multiply,
  Equal,     ///< Gives bool.
  NotEqual,  ///< Gives bool.
  Where,     ///< The first operand is bool, and selects the second or else the third.

  // Any but complex.
  Maximum,    ///< Propagates NaN.
  Minimum,    ///< Propagates NaN.
  Less,       ///< Gives bool.
  LessEqual,  ///< Gives bool.

  // Any but bool.
  Subtract,
  Negative,
  Abs,  ///< Of a complex number, gives its real type.
  Sign,
  Pow,  ///< An integer to a negative power is the real result, truncated; 0 to one is 0.

  // Integers and floats. Both follow the divisor's sign; an integer divided by 0 gives 0.
  FloorDiv,
  Mod,

  // Floats and complex.
  Divide,
  Sqrt,
  Exp,
  Log,
  Sin,
  Cos,
  Tan,
  Tanh,

  // Floats.
  Rsqrt,
  Expm1,
  Log1p,
  Sigmoid,
  Erf,
  ErfInv,
  Floor,
  Ceil,
  Round,    ///< Ties go to even.
  Atan2,    ///< Of y and x.
  Complex,  ///< From float32 or float64 parts.

  // Complex.
  Real,  ///< Gives the real type.
  Imag,  ///< Gives the real type.
  Conj,

  // Bool. Add and Multiply are "or" and "and".
  LogicalNot,

  // A uint64 key and a uint64 counter. The bits are the same on every back end and in every
  // release.
  Hash,     ///< A new uint64 key.
  Uniform,  ///< A float32 or float64 in the open interval (0, 1), symmetric about 1/2.
};

}  // namespace einloom
