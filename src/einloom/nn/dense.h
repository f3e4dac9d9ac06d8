#pragma once

#include <functional>
#include <optional>
#include <string>

#include "einloom/ops/variables.h"

namespace einloom::layers {

using Activation = std::function<Tensor(const Tensor&)>;

struct DenseOptions {
  /// By default the last dimension.
  std::optional<DimensionRefs> reduced_dims;
  /// Dimensions of the input along which each entry has weights of its own.
  DimensionRefs expert_dims;
  bool use_bias = true;
  Activation activation;
  /// The type in which the weights are stored: by default the input's, but at least float32.
  std::optional<DType> master_dtype;
  /// By default a normal of variance 1 / fan-in, cut off at two standard deviations.
  Initializer kernel_initializer;
  /// Weights to use instead of a new variable.
  std::optional<Tensor> kernel_weights;
  /// The scope of the variables "kernel" and "bias": by default "dense", "dense_1", …
  std::optional<std::string> name;
};

/// An affine map from the reduced dimensions to `new_dims`, which come last in the result.
Tensor dense(const Tensor& x, const DimensionRefs& new_dims, const DenseOptions& options = {});

}  // namespace einloom::layers
