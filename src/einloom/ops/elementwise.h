#pragma once

// Operands broadcast by name. The operators, `cast`, `where`, `equal` and `conj` are in prim/map.h.

#include <vector>

#include "einloom/prim/map.h"

namespace einloom {

// clang-format off
inline Tensor negative(const Tensor& x) { return -x; }
inline Tensor abs(const Tensor& x) { return prim::apply(ScalarFunction::Abs, {x}); }
inline Tensor sign(const Tensor& x) { return prim::apply(ScalarFunction::Sign, {x}); }
inline Tensor sqrt(const Tensor& x) { return prim::apply(ScalarFunction::Sqrt, {x}); }
inline Tensor rsqrt(const Tensor& x) { return prim::apply(ScalarFunction::Rsqrt, {x}); }
inline Tensor exp(const Tensor& x) { return prim::apply(ScalarFunction::Exp, {x}); }
inline Tensor expm1(const Tensor& x) { return prim::apply(ScalarFunction::Expm1, {x}); }
inline Tensor log(const Tensor& x) { return prim::apply(ScalarFunction::Log, {x}); }
inline Tensor log1p(const Tensor& x) { return prim::apply(ScalarFunction::Log1p, {x}); }
inline Tensor sin(const Tensor& x) { return prim::apply(ScalarFunction::Sin, {x}); }
inline Tensor cos(const Tensor& x) { return prim::apply(ScalarFunction::Cos, {x}); }
inline Tensor tan(const Tensor& x) { return prim::apply(ScalarFunction::Tan, {x}); }
inline Tensor tanh(const Tensor& x) { return prim::apply(ScalarFunction::Tanh, {x}); }
inline Tensor sigmoid(const Tensor& x) { return prim::apply(ScalarFunction::Sigmoid, {x}); }
inline Tensor erf(const Tensor& x) { return prim::apply(ScalarFunction::Erf, {x}); }
inline Tensor erfinv(const Tensor& x) { return prim::apply(ScalarFunction::ErfInv, {x}); }
inline Tensor square(const Tensor& x) { return x * x; }
inline Tensor reciprocal(const Tensor& x) { return 1 / x; }

inline Tensor add(const Operand& a, const Operand& b) { return a + b; }
inline Tensor sub(const Operand& a, const Operand& b) { return a - b; }
inline Tensor multiply(const Operand& a, const Operand& b) { return a * b; }
inline Tensor divide(const Operand& a, const Operand& b) { return a / b; }
inline Tensor mod(const Operand& a, const Operand& b) { return a % b; }
inline Tensor less(const Operand& a, const Operand& b) { return a < b; }
inline Tensor less_equal(const Operand& a, const Operand& b) { return a <= b; }
inline Tensor greater(const Operand& a, const Operand& b) { return a > b; }
inline Tensor greater_equal(const Operand& a, const Operand& b) { return a >= b; }
inline Tensor not_equal(const Operand& a, const Operand& b) { return prim::apply(ScalarFunction::NotEqual, {a, b}); }
inline Tensor floordiv(const Operand& a, const Operand& b) { return prim::apply(ScalarFunction::FloorDiv, {a, b}); }
inline Tensor maximum(const Operand& a, const Operand& b) { return prim::apply(ScalarFunction::Maximum, {a, b}); }
inline Tensor minimum(const Operand& a, const Operand& b) { return prim::apply(ScalarFunction::Minimum, {a, b}); }
inline Tensor atan2(const Operand& y, const Operand& x) { return prim::apply(ScalarFunction::Atan2, {y, x}); }
inline Tensor complex(const Operand& real, const Operand& imag) { return prim::apply(ScalarFunction::Complex, {real, imag}); }

inline Tensor to_float(const Tensor& x) { return cast(x, DType::Float32); }
inline Tensor to_bfloat16(const Tensor& x) { return cast(x, DType::BFloat16); }
inline Tensor to_int32(const Tensor& x) { return cast(x, DType::Int32); }
// clang-format on

/// A new tensor with the value of `x`.
Tensor identity(const Tensor& x);
Tensor pow(const Operand& x, const Operand& y);
Tensor add_n(const std::vector<Tensor>& xs);

// Integers are returned as they are.
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor round(const Tensor& x);

Tensor real(const Tensor& x);
Tensor imag(const Tensor& x);
Tensor is_nan(const Tensor& x);
Tensor is_finite(const Tensor& x);

// Any value but zero is true.
Tensor logical_not(const Tensor& x);
Tensor logical_and(const Operand& a, const Operand& b);
Tensor logical_or(const Operand& a, const Operand& b);

Tensor relu(const Tensor& x);
Tensor squared_relu(const Tensor& x);
Tensor leaky_relu(const Tensor& x, double alpha = 0.2);
Tensor elu(const Tensor& x);
Tensor selu(const Tensor& x);
/// The tanh approximation, as in Mesh TensorFlow.
Tensor gelu(const Tensor& x);
Tensor swish(const Tensor& x);
Tensor softplus(const Tensor& x);

/// `x` in float32 if it has a half, integer or bool type: the type to compute a formula in.
Tensor widen(const Tensor& x);
/// Rounds the result of such a formula back to x's type, if that is a half type.
Tensor narrow_like(const Tensor& result, const Tensor& x);

}  // namespace einloom
