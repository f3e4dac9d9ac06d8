#pragma once

// An index that is out of range, as a padding label of -1 is, selects nothing.

#include <optional>

#include "einloom/base/scalar.h"
#include "einloom/ir/tensor.h"

namespace einloom {

struct OneHotOptions {
  Scalar on_value = 1;
  Scalar off_value = 0;
  DType dtype = DType::Float32;
};

/// Has the dimensions of `indices`, then `output_dim`.
Tensor one_hot(const Tensor& indices, const Dimension& output_dim,
               const OneHotOptions& options = {});

/// The entries of `weights` at `indices` along `dim`. Dimensions that both have go in step. By
/// default the result has those of `indices`, then the rest of those of `weights`.
Tensor gather(const Tensor& weights, const Tensor& indices, const DimensionRef& dim,
              const std::optional<DimensionRefs>& output_shape = {});

/// The adjoint of gather: zeros of `output_shape`, with each update added at its index along `dim`.
/// By default the result has `dim`, then those dimensions of `updates` that `indices` lacks.
Tensor scatter_add(const Tensor& updates, const Tensor& indices, const Dimension& dim,
                   const std::optional<DimensionRefs>& output_shape = {});

}  // namespace einloom
