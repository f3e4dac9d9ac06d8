#include "einloom/prim/map.h"

#include <algorithm>
#include <cmath>

#include "einloom/base/fail.h"
#include "einloom/prim/input.h"
#include "einloom/prim/scalar_table.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace prim {
namespace {

// bool < integer < float < complex.
int level_of(DType dtype) {
  if (is_inexact(dtype)) return is_complex(dtype) ? 3 : 2;
  return is_integer(dtype) ? 1 : 0;
}

DType promote_tensors(DType a, DType b) {
  if (is_inexact(a) == is_inexact(b)) return promote(a, b);
  return is_inexact(a) ? a : b;
}

DType operand_type(const ScalarRow& row, DType common) {
  const Domain domain = row.domain;
  const bool is_real = domain == Domain::Ordered || domain == Domain::RealNumber;
  const bool is_number = domain == Domain::Number || domain == Domain::RealNumber;
  if (((is_real || domain == Domain::Float) && is_complex(common)) ||
      (is_number && common == DType::Bool) || (domain == Domain::Bool && common != DType::Bool)) {
    fail<TypeError>("{} doesn't take {} tensors. Cast them first.", row.name, name_of(common));
  }
  const bool needs_float = domain == Domain::Inexact || domain == Domain::Float;
  if (needs_float && !is_inexact(common)) return DType::Float32;
  return row.yields == Yields::Complex ? accumulator_type(common) : common;
}

DType result_type(Yields yields, DType dtype) {
  if (yields == Yields::Bool) return DType::Bool;
  if (yields == Yields::Real) return real_type(dtype);
  return yields == Yields::Complex ? promote(dtype, DType::Complex64) : dtype;
}

// In float16, such a number would become infinite, or lose its digits on the way to 0.
bool is_beyond_float16(const Operand& operand) {
  constexpr double kLargest = 65504;
  constexpr double kLeastNormal = 0x1p-14;
  const double size = operand.number() != nullptr ? std::abs(operand.number()->as<double>()) : 0;
  return size > kLargest || (size > 0 && size < kLeastNormal);
}

Tensor as_tensor(const Operand& operand, const Mesh& mesh, DType dtype) {
  const Tensor* tensor = operand.tensor();
  return tensor != nullptr ? cast(*tensor, dtype) : scalar(mesh, *operand.number(), dtype);
}

}  // namespace

std::string_view Map::name() const { return row_of(function).name; }

bool Map::is_linear(Combiner combiner) const {
  return combiner == Combiner::Sum &&
         (function == ScalarFunction::Add || function == ScalarFunction::Subtract ||
          function == ScalarFunction::Negative);
}

bool Map::blocks_gradient() const { return row_of(function).gradient == nullptr; }

Gradient Map::gradient(const Backward& backward, int operand) const {
  const auto rule = row_of(function).gradient;

  const std::vector<Tensor>& operands = backward.operands;
  return rule({backward, operand, operands[operand], operand == 0 ? operands.back() : operands[0],
               backward.results[0], backward.upstream()});
}

Shape broadcast_shape(std::string_view operation, const std::vector<Tensor>& operands) {
  const auto rank = [](const Tensor& x) { return x.shape().ndims(); };
  Shape shape = std::ranges::max_element(operands, {}, rank)->shape();
  for (const Tensor& x : operands) {
    if (rank(x) > 0 && x.shape() != shape) shape = merge(operation, shape, x.shape());
  }
  return shape;
}

Tensor map(ScalarFunction function, const std::vector<Tensor>& operands, DType dtype) {
  std::vector<Shape> shapes(operands.size());
  std::ranges::transform(operands, shapes.begin(), &Tensor::shape);
  const Shape shape = broadcast_shape(row_of(function).name, operands);
  return add_node(operands[0].mesh(), std::make_shared<Map>(function), operands, {{dtype, shape}},
                  signature_by_name(shape, shapes, {shape}))[0];
}

DType common_type(const std::vector<Operand>& operands) {
  DType dtype = DType::Bool;
  int level = 0;
  for (const Operand& operand : operands) {
    if (const Tensor* tensor = operand.tensor()) {
      dtype = promote_tensors(dtype, tensor->dtype());
    } else {
      level = std::max(level, level_of(operand.number()->dtype()));
    }
  }
  constexpr DType kDefaults[] = {DType::Bool, DType::Int32, DType::Float32, DType::Complex64};
  return level > level_of(dtype) ? promote_tensors(dtype, kDefaults[level]) : dtype;
}

Tensor apply(ScalarFunction function, const std::vector<Operand>& operands) {
  const ScalarRow& row = row_of(function);
  const auto first = std::ranges::find_if(operands, &Operand::tensor);
  if (first == operands.end()) fail<TypeError>("{}: one operand must be a tensor", row.name);
  const Mesh mesh = first->tensor()->mesh();

  const bool selects = function == ScalarFunction::Where;
  const std::vector<Operand> values(operands.begin() + (selects ? 1 : 0), operands.end());
  const DType common = operand_type(row, common_type(values));
  const bool scales = function == ScalarFunction::Multiply || function == ScalarFunction::Divide;
  const bool widens =
      scales && common == DType::Float16 && std::ranges::any_of(values, is_beyond_float16);
  const DType dtype = widens ? DType::Float32 : common;
  std::vector<Tensor> tensors;
  if (selects) tensors.push_back(as_tensor(operands[0], mesh, DType::Bool));
  for (const Operand& value : values) tensors.push_back(as_tensor(value, mesh, dtype));
  const Tensor result = map(function, tensors, result_type(row.yields, dtype));
  return widens ? cast(result, common) : result;
}

}  // namespace prim

namespace {

using F = ScalarFunction;

// function(b, a), with its dimensions in the order that function(a, b) has.
Tensor mirrored(F function, const Operand& a, const Operand& b) {
  Tensor result = prim::apply(function, {b, a});
  if (a.tensor() == nullptr || b.tensor() == nullptr) return result;
  return prim::broadcast(result, prim::broadcast_shape("", {*a.tensor(), *b.tensor()}));
}

}  // namespace

Tensor cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : prim::map(F::Cast, {x}, dtype);
}

Tensor operator+(const Operand& a, const Operand& b) { return prim::apply(F::Add, {a, b}); }
Tensor operator-(const Operand& a, const Operand& b) { return prim::apply(F::Subtract, {a, b}); }
Tensor operator*(const Operand& a, const Operand& b) { return prim::apply(F::Multiply, {a, b}); }
Tensor operator/(const Operand& a, const Operand& b) { return prim::apply(F::Divide, {a, b}); }
Tensor operator%(const Operand& a, const Operand& b) { return prim::apply(F::Mod, {a, b}); }
Tensor operator<(const Operand& a, const Operand& b) { return prim::apply(F::Less, {a, b}); }
Tensor operator<=(const Operand& a, const Operand& b) { return prim::apply(F::LessEqual, {a, b}); }
Tensor operator-(const Tensor& x) { return prim::apply(F::Negative, {x}); }

Tensor operator>(const Operand& a, const Operand& b) { return mirrored(F::Less, a, b); }
Tensor operator>=(const Operand& a, const Operand& b) { return mirrored(F::LessEqual, a, b); }

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  return prim::apply(F::Where, {condition, if_true, if_false});
}

Tensor equal(const Operand& a, const Operand& b) { return prim::apply(F::Equal, {a, b}); }

Tensor conj(const Tensor& x) { return is_complex(x.dtype()) ? prim::apply(F::Conj, {x}) : x; }

}  // namespace einloom
