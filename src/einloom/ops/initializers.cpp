#include "einloom/ops/initializers.h"

#include <cmath>

#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/random.h"

namespace einloom::initializers {
namespace {

// Draws both parts of a complex variable from one real distribution.
Initializer by_parts(const Initializer& draw) {
  return [draw](const Mesh& mesh, const Shape& shape, DType dtype) {
    Tensor first = draw(mesh, shape, real_type(dtype));
    return is_complex(dtype) ? complex(first, draw(mesh, shape, real_type(dtype))) : first;
  };
}

Extents without_units(Extents sizes) {
  std::erase(sizes, 1);
  return sizes;
}

}  // namespace

Initializer constant(Scalar value) {
  return [value](const Mesh& mesh, const Shape& shape, DType dtype) {
    return einloom::constant(mesh, value, shape, dtype);
  };
}

Initializer zeros() { return constant(0); }
Initializer ones() { return constant(1); }

Initializer from_array(const Array& array) {
  return [array](const Mesh& mesh, const Shape& shape, DType /*dtype*/) {
    const Shape own = array.size() == 1 ? Shape() : shape;
    const Extents sizes = own.to_integer_list();
    if (array.shape() == sizes || without_units(array.shape()) != without_units(sizes)) {
      return import_array(mesh, array, own);
    }
    const Array dense = array.clone();
    return import_array(mesh, {dense.dtype(), sizes, row_major_strides(sizes), dense.raw_data()},
                        own);
  };
}

Initializer random_uniform(double minval, double maxval) {
  return by_parts([=](const Mesh& mesh, const Shape& shape, DType dtype) {
    return einloom::random_uniform(mesh, shape, {minval, maxval, dtype});
  });
}

Initializer random_normal(double mean, double stddev) {
  return by_parts([=](const Mesh& mesh, const Shape& shape, DType dtype) {
    return einloom::random_normal(mesh, shape, {mean, stddev, dtype});
  });
}

Initializer truncated_normal(double mean, double stddev) {
  return by_parts([=](const Mesh& mesh, const Shape& shape, DType dtype) {
    return einloom::truncated_normal(mesh, shape, {mean, stddev, dtype});
  });
}

Initializer glorot_uniform() {
  return [](const Mesh& mesh, const Shape& shape, DType dtype) {
    const int rank = shape.ndims();
    const auto size = static_cast<double>(std::max<Index>(shape.size(), 1));
    const auto fan_without = [&](int axis) { return size / std::max<Index>(shape[axis].size, 1); };
    const double fans = rank < 2 ? 2 * size : fan_without(rank - 1) + fan_without(rank - 2);
    const double limit = std::sqrt(6 / fans);
    return random_uniform(-limit, limit)(mesh, shape, dtype);
  };
}

}  // namespace einloom::initializers
