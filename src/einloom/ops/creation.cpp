#include "einloom/ops/creation.h"

#include "einloom/base/fail.h"
#include "einloom/ir/graph_data.h"
#include "einloom/prim/input.h"
#include "einloom/prim/map.h"
#include "einloom/prim/view.h"

namespace einloom {

Tensor placeholder(const Mesh& mesh, const std::string& name, const Shape& shape, DType dtype) {
  auto& placeholders = mesh.graph().data().placeholders;
  if (name.empty()) fail("placeholder: the name is empty");
  if (placeholders.contains(name)) fail(R"(placeholder: the graph has a "{}" already)", name);
  Tensor tensor = prim::input(mesh, prim::Feed{name}, shape, dtype).named(name);
  placeholders[name] = tensor.id();
  return tensor;
}

Tensor import_array(const Mesh& mesh, const Array& array, const Shape& shape) {
  if (array.shape() != shape.to_integer_list()) {
    fail("an array of shape {} doesn't fit the dimensions {}", to_string(array.shape()),
         to_string(shape));
  }
  return prim::input(mesh, array.clone(), shape, array.dtype());
}

Tensor constant(const Mesh& mesh, Scalar value, const Shape& shape, DType dtype) {
  return prim::broadcast(prim::scalar(mesh, value, dtype), shape);
}

Tensor zeros(const Mesh& mesh, const Shape& shape, DType dtype) {
  return constant(mesh, 0, shape, dtype);
}

Tensor ones(const Mesh& mesh, const Shape& shape, DType dtype) {
  return constant(mesh, 1, shape, dtype);
}

Tensor ones_like(const Tensor& x) { return ones(x.mesh(), x.shape(), x.dtype()); }

Tensor range(const Mesh& mesh, const Dimension& dim, DType dtype) {
  return cast(prim::iota(mesh, {dim}), dtype);
}

Tensor indices(const Mesh& mesh, const Shape& shape, DType dtype) {
  const Dimension ndim{"ndim", shape.ndims()};
  const Tensor which = range(mesh, ndim);
  Tensor result = zeros(mesh, shape + Shape{ndim}, dtype);
  for (int axis = 0; axis < shape.ndims(); ++axis) {
    result = where(equal(which, axis), range(mesh, shape[axis], dtype), result);
  }
  return result;
}

}  // namespace einloom
