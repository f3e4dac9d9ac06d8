#include "einloom/prim/scalar_table.h"

#include <algorithm>
#include <numbers>

#include "einloom/prim/map.h"

namespace einloom::prim {
namespace {

using F = ScalarFunction;
using S = const Slope&;
using G = Gradient;

constexpr double kErfSlope = 2 * std::numbers::inv_sqrtpi;

Tensor of(F function, const Tensor& x) { return apply(function, {x}); }

// Complex gradients follow TensorFlow and PyTorch: they take the derivative's conjugate.
Tensor times(S s, const Tensor& derivative) { return s.g * conj(derivative); }
Tensor over(S s, const Tensor& inverse) { return s.g / conj(inverse); }

// For a derivative that may overflow float16 where its product with the gradient doesn't.
Tensor roomy(const Tensor& x) { return x.dtype() == DType::Float16 ? cast(x, DType::Float32) : x; }

G pass(S s) { return s.g; }

G choose(S s) {
  const Tensor& condition = s.backward.operands[0];
  return s.operand == 1 ? where(condition, s.g, 0) : where(condition, 0, s.g);
}

// Tied operands share the gradient.
G extremum(S s) { return where(equal(s.x, s.y), where(equal(s.other, s.y), s.g * 0.5, s.g), 0); }

G power(S s) {
  // Both guards keep 0 · inf out, in the gradient of this gradient too.
  if (s.operand == 0) {
    const Tensor constant = equal(s.other, 0) * equal(s.x, 0);
    return times(s, s.other * apply(F::Pow, {where(constant, 1, s.x), s.other - 1}));
  }
  return times(s, s.y * of(F::Log, where(equal(s.other, 0), 1, s.other)));
}

G unit_circle(S s) {
  if (!is_complex(s.x.dtype())) return {};
  const Tensor zero = equal(s.x, 0);
  const Tensor tangent = s.g - s.y * of(F::Real, conj(s.y) * s.g);
  return where(zero, 0, tangent / where(zero, 1, of(F::Abs, s.x)));
}

G angle(S s) {
  const Tensor x = roomy(s.x);
  const Tensor other = roomy(s.other);
  return s.g * (s.operand == 0 ? other : -other) / (x * x + other * other);
}

// clang-format off
constexpr ScalarRow kRows[] = {
  {F::Cast,       "cast",        Domain::Any,        Yields::Same, pass},
  {F::Add,        "add",         Domain::Any,        Yields::Same, pass},
  {F::Multiply,   "multiply",    Domain::Any,        Yields::Same, [](S s) -> G { return times(s, s.other); }},
  {F::Equal,      "equal",       Domain::Any,        Yields::Bool, nullptr},
  {F::NotEqual,   "not_equal",   Domain::Any,        Yields::Bool, nullptr},
  {F::Where,      "where",       Domain::Any,        Yields::Same, choose},
  {F::Maximum,    "maximum",     Domain::Ordered,    Yields::Same, extremum},
  {F::Minimum,    "minimum",     Domain::Ordered,    Yields::Same, extremum},
  {F::Less,       "less",        Domain::Ordered,    Yields::Bool, nullptr},
  {F::LessEqual,  "less_equal",  Domain::Ordered,    Yields::Bool, nullptr},
  {F::Subtract,   "subtract",    Domain::Number,     Yields::Same, [](S s) -> G { return s.operand == 0 ? s.g : -s.g; }},
  {F::Negative,   "negative",    Domain::Number,     Yields::Same, [](S s) -> G { return -s.g; }},
  {F::Abs,        "abs",         Domain::Number,     Yields::Real, [](S s) -> G { return s.g * of(F::Sign, s.x); }},
  {F::Sign,       "sign",        Domain::Number,     Yields::Same, unit_circle},
  {F::Pow,        "pow",         Domain::Number,     Yields::Same, power},
  {F::FloorDiv,   "floordiv",    Domain::RealNumber, Yields::Same, nullptr},
  {F::Mod,        "mod",         Domain::RealNumber, Yields::Same, [](S s) -> G { return s.operand == 0 ? s.g : -s.g * apply(F::FloorDiv, {s.other, s.x}); }},
  {F::Divide,     "divide",      Domain::Inexact,    Yields::Same, [](S s) -> G { return s.operand == 0 ? over(s, s.other) : -times(s, roomy(s.y) / s.x); }},
  {F::Sqrt,       "sqrt",        Domain::Inexact,    Yields::Same, [](S s) -> G { return over(s, 2 * s.y); }},
  {F::Exp,        "exp",         Domain::Inexact,    Yields::Same, [](S s) -> G { return times(s, s.y); }},
  {F::Log,        "log",         Domain::Inexact,    Yields::Same, [](S s) -> G { return over(s, s.x); }},
  {F::Sin,        "sin",         Domain::Inexact,    Yields::Same, [](S s) -> G { return times(s, of(F::Cos, s.x)); }},
  {F::Cos,        "cos",         Domain::Inexact,    Yields::Same, [](S s) -> G { return -times(s, of(F::Sin, s.x)); }},
  {F::Tan,        "tan",         Domain::Inexact,    Yields::Same, [](S s) -> G { return times(s, 1 + s.y * s.y); }},
  {F::Tanh,       "tanh",        Domain::Inexact,    Yields::Same, [](S s) -> G { return times(s, 1 - s.y * s.y); }},
  {F::Rsqrt,      "rsqrt",       Domain::Float,      Yields::Same, [](S s) -> G { return s.g * (-0.5 * roomy(s.y) / s.x); }},
  {F::Expm1,      "expm1",       Domain::Float,      Yields::Same, [](S s) -> G { return s.g * of(F::Exp, s.x); }},
  {F::Log1p,      "log1p",       Domain::Float,      Yields::Same, [](S s) -> G { return s.g / (1 + s.x); }},
  {F::Sigmoid,    "sigmoid",     Domain::Float,      Yields::Same, [](S s) -> G { return s.g * (s.y * (1 - s.y)); }},
  {F::Erf,        "erf",         Domain::Float,      Yields::Same, [](S s) -> G { return s.g * (kErfSlope * of(F::Exp, -(s.x * s.x))); }},
  {F::ErfInv,     "erfinv",      Domain::Float,      Yields::Same, [](S s) -> G { return s.g * (of(F::Exp, s.y * s.y) / kErfSlope); }},
  {F::Floor,      "floor",       Domain::Float,      Yields::Same, nullptr},
  {F::Ceil,       "ceil",        Domain::Float,      Yields::Same, nullptr},
  {F::Round,      "round",       Domain::Float,      Yields::Same, nullptr},
  {F::Atan2,      "atan2",       Domain::Float,      Yields::Same, angle},
  {F::Complex,    "complex",     Domain::Float,      Yields::Complex, [](S s) -> G { return of(s.operand == 0 ? F::Real : F::Imag, s.g); }},
  {F::Real,       "real",        Domain::Inexact,    Yields::Real, pass},
  {F::Imag,       "imag",        Domain::Inexact,    Yields::Real, [](S s) -> G { return apply(F::Complex, {0, s.g}); }},
  {F::Conj,       "conj",        Domain::Inexact,    Yields::Same, [](S s) -> G { return conj(s.g); }},
  {F::LogicalNot, "logical_not", Domain::Bool,       Yields::Same, nullptr},
  {F::Hash,       "hash",        Domain::RealNumber, Yields::Same, nullptr},
  {F::Uniform,    "uniform",     Domain::RealNumber, Yields::Same, nullptr},
};
// clang-format on

}  // namespace

const ScalarRow& row_of(ScalarFunction function) {
  return *std::ranges::find(kRows, function, &ScalarRow::function);
}

}  // namespace einloom::prim
