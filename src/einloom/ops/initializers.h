#pragma once

#include <functional>

#include "einloom/base/array.h"
#include "einloom/base/scalar.h"
#include "einloom/ir/tensor.h"

namespace einloom {

/// Builds a variable's first value as a tensor, so that each processor computes only its own part.
using Initializer = std::function<Tensor(const Mesh&, const Shape&, DType)>;

namespace initializers {

Initializer constant(Scalar value);
Initializer zeros();
Initializer ones();
/// The array has the variable's shape, apart from axes of size 1, or a single element.
Initializer from_array(const Array& array);
Initializer random_uniform(double minval = 0, double maxval = 1);
Initializer random_normal(double mean = 0, double stddev = 1);
Initializer truncated_normal(double mean = 0, double stddev = 1);
/// Uniform within ±sqrt(6 / (fan_in + fan_out)), which the last two dimensions give.
Initializer glorot_uniform();

}  // namespace initializers
}  // namespace einloom
