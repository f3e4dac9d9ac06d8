#include "einloom/prim/input.h"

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

Tensor scalar(const Mesh& mesh, Scalar value, DType dtype) {
  return input(mesh, value.rounded_to(dtype), {}, dtype);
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
