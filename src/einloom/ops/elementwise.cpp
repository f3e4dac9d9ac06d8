#include "einloom/ops/elementwise.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "einloom/base/fail.h"
#include "einloom/ops/creation.h"
#include "einloom/prim/alias.h"

namespace einloom {
namespace {

// A smaller slope may round to 0 in float16, which would turn an infinite x into NaN.
constexpr double kLeastLeak = 1e-4;

Tensor to_whole_number(ScalarFunction function, const Tensor& x) {
  return is_inexact(x.dtype()) ? prim::apply(function, {x}) : x;
}

Operand truth(const Operand& x) {
  if (const Tensor* tensor = x.tensor()) return cast(*tensor, DType::Bool);
  return x.number()->as<bool>();
}

// The unused branch gets a harmless argument, so that its gradient stays finite.
Tensor exponential_below_zero(const Tensor& x, double scale) {
  const Tensor positive = x > 0;
  return where(positive, x, scale * expm1(where(positive, 0, x)));
}

}  // namespace

Tensor identity(const Tensor& x) { return prim::map(ScalarFunction::Cast, {x}, x.dtype()); }

Tensor pow(const Operand& x, const Operand& y) {
  // The commonest powers are as accurate, and many times cheaper, as products.
  if (x.tensor() != nullptr && y.number() != nullptr && is_float(x.tensor()->dtype()) &&
      !is_complex(y.number()->dtype())) {
    const Tensor& base = *x.tensor();
    const auto exponent = y.number()->as<double>();
    if (exponent == -1) return 1 / base;
    if (exponent == 2) return base * base;
    if (exponent == 3 || exponent == 4) {
      const Tensor wide = widen(base);
      const Tensor squared = wide * wide;
      return narrow_like(squared * (exponent == 3 ? wide : squared), base);
    }
  }
  return prim::apply(ScalarFunction::Pow, {x, y});
}

Tensor add_n(const std::vector<Tensor>& xs) {
  if (xs.empty()) fail("add_n: the list of tensors is empty");
  const DType dtype = prim::common_type({xs.begin(), xs.end()});
  Tensor sum = cast(xs[0], accumulator_type(dtype));
  for (std::size_t i = 1; i < xs.size(); ++i) sum = sum + xs[i];
  return cast(sum, dtype);
}

Tensor floor(const Tensor& x) { return to_whole_number(ScalarFunction::Floor, x); }
Tensor ceil(const Tensor& x) { return to_whole_number(ScalarFunction::Ceil, x); }
Tensor round(const Tensor& x) { return to_whole_number(ScalarFunction::Round, x); }

Tensor real(const Tensor& x) {
  return is_complex(x.dtype()) ? prim::apply(ScalarFunction::Real, {x}) : x;
}

Tensor imag(const Tensor& x) {
  return is_complex(x.dtype()) ? prim::apply(ScalarFunction::Imag, {x}) : zeros_like(x);
}

Tensor is_nan(const Tensor& x) { return not_equal(x, x); }

Tensor is_finite(const Tensor& x) {
  if (is_complex(x.dtype())) return logical_and(is_finite(real(x)), is_finite(imag(x)));
  return abs(widen(x)) < std::numeric_limits<double>::infinity();
}

Tensor logical_not(const Tensor& x) { return prim::apply(ScalarFunction::LogicalNot, {truth(x)}); }
Tensor logical_and(const Operand& a, const Operand& b) { return truth(a) * truth(b); }
Tensor logical_or(const Operand& a, const Operand& b) { return truth(a) + truth(b); }

Tensor relu(const Tensor& x) {
  // The next layer keeps the result anyway, so a gradient that reads it needs no stored mask.
  const auto rule = [](const Backward& backward) -> std::vector<Gradient> {
    return {{}, where(backward.results[0] <= 0, 0, backward.upstream())};
  };
  return prim::alias({maximum(x, 0)}, {x}, rule)[0];
}

Tensor squared_relu(const Tensor& x) { return square(relu(x)); }

Tensor leaky_relu(const Tensor& x, double alpha) {
  const auto rule = [alpha](const Backward& backward) -> std::vector<Gradient> {
    const Tensor& g = backward.upstream();
    return {{}, where(backward.operands[1] > 0, g, alpha * g)};
  };
  const bool is_larger = is_float(x.dtype()) && alpha >= kLeastLeak && alpha <= 1;
  return prim::alias({is_larger ? maximum(alpha * x, x) : where(x > 0, x, alpha * x)}, {x},
                     rule)[0];
}

Tensor elu(const Tensor& x) { return narrow_like(exponential_below_zero(widen(x), 1), x); }

Tensor selu(const Tensor& x) {
  constexpr double kAlpha = 1.6732632423543772;
  constexpr double kScale = 1.0507009873554805;
  return narrow_like(kScale * exponential_below_zero(widen(x), kAlpha), x);
}

Tensor gelu(const Tensor& x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and keeps the far left tail's digits.
  const double scale = 2 * std::sqrt(2 / std::numbers::pi);
  const Tensor wide = widen(x);
  return narrow_like(wide * sigmoid(wide * (scale + scale * 0.044715 * square(wide))), x);
}

Tensor swish(const Tensor& x) {
  const Tensor wide = widen(x);
  return narrow_like(wide * sigmoid(wide), x);
}

Tensor softplus(const Tensor& x) {
  const Tensor wide = widen(x);
  const auto rule = [](const Backward& backward) -> std::vector<Gradient> {
    return {{}, backward.upstream() * sigmoid(backward.operands[1])};
  };
  return narrow_like(prim::alias({maximum(wide, 0) + log1p(exp(-abs(wide)))}, {wide}, rule)[0], x);
}

Tensor widen(const Tensor& x) {
  return cast(x, is_inexact(x.dtype()) ? accumulator_type(x.dtype()) : DType::Float32);
}

Tensor narrow_like(const Tensor& result, const Tensor& x) {
  return is_half(x.dtype()) ? cast(result, x.dtype()) : result;
}

}  // namespace einloom
