#pragma once

#include "einloom/ir/tensor.h"

namespace einloom {

/// Zeros with the mesh, shape and type of `x`. It is in this layer because gradients need it.
Tensor zeros_like(const Tensor& x);

}  // namespace einloom
