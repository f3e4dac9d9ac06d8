#pragma once

#include <string>

#include "einloom/base/array.h"
#include "einloom/base/scalar.h"
#include "einloom/ir/tensor.h"
#include "einloom/prim/zeros.h"

namespace einloom {

/// A tensor that is fed by `name` at each call.
Tensor placeholder(const Mesh& mesh, const std::string& name, const Shape& shape,
                   DType dtype = DType::Float32);

/// A constant with a copy of the array's elements.
Tensor import_array(const Mesh& mesh, const Array& array, const Shape& shape);

Tensor constant(const Mesh& mesh, Scalar value, const Shape& shape = {},
                DType dtype = DType::Float32);
Tensor zeros(const Mesh& mesh, const Shape& shape, DType dtype = DType::Float32);
Tensor ones(const Mesh& mesh, const Shape& shape, DType dtype = DType::Float32);
Tensor ones_like(const Tensor& x);

/// 0, 1, 2, … along `dim`.
Tensor range(const Mesh& mesh, const Dimension& dim, DType dtype = DType::Int32);

/// Each element's global coordinates, along a last dimension "ndim".
Tensor indices(const Mesh& mesh, const Shape& shape, DType dtype = DType::Int32);

}  // namespace einloom
