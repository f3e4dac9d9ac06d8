#include "einloom/prim/input.h"

#include "einloom/base/fail.h"

namespace einloom::prim {

std::string_view Input::name() const {
  if (std::holds_alternative<Feed>(source)) return "placeholder";
  if (std::holds_alternative<StoredVariable>(source)) return "variable";
  if (const auto* number = std::get_if<RuntimeNumber>(&source)) {
    return *number == RuntimeNumber::Seed ? "seed" : "step";
  }
  return "constant";
}

Tensor input(const Mesh& mesh, Input::Source source, const Shape& shape, DType dtype) {
  return add_node(mesh, std::make_shared<Input>(std::move(source)), {}, {{dtype, shape}},
                  signature_by_name(shape, {}, {shape}))[0];
}

Scalar held_by(DType dtype, Scalar value) {
  const Scalar rounded = value.rounded_to(dtype);
  const auto number = value.as<std::complex<double>>();
  if (number.imag() != 0 && !is_complex(dtype)) {
    fail<TypeError>("{} can't hold the number {}{:+}j", name_of(dtype), number.real(),
                    number.imag());
  }
  if (is_integer(dtype) && rounded.as<double>() != number.real()) {
    fail("{} can't hold the number {}", name_of(dtype), number.real());
  }
  return rounded;
}

Tensor scalar(const Mesh& mesh, Scalar value, DType dtype) {
  return input(mesh, held_by(dtype, value), {}, dtype);
}

Tensor iota(const Mesh& mesh, const Shape& shape) {
  shape.size();  // Refuses a size that would overflow the strides.
  const Extents strides = row_major_strides(shape.to_integer_list());
  IndexExpr position;
  for (int axis = 0; axis < shape.ndims(); ++axis) position.terms.push_back({axis, strides[axis]});
  return add_node(mesh, std::make_shared<Iota>(position), {}, {{DType::Int64, shape}},
                  signature_by_name(shape, {}, {shape}))[0];
}

}  // namespace einloom::prim
