#pragma once

// Convolutions along the second-last dimension of the input, whose last holds the channels.

#include <optional>
#include <string>

#include "einloom/ops/variables.h"
#include "einloom/ops/windows.h"

namespace einloom::layers {

struct Conv1dOptions {
  Index filter_size = 3;
  Index stride = 1;
  Padding padding = "SAME";
  /// By default glorot_uniform.
  Initializer filter_initializer;
  /// The type in which the weights are stored: by default the input's, but at least float32.
  std::optional<DType> master_dtype;
  /// The scope of the variable "kernel": by default "conv2d", "conv2d_1", …
  std::optional<std::string> name;
};

/// Has no bias, and doesn't flip the kernel.
Tensor conv1d(const Tensor& x, const Dimension& output_dim, const Conv1dOptions& options = {});

struct SeparableConv1dOptions {
  Index min_relative_pos = -1;
  Index max_relative_pos = 1;
  /// These multiply the variances of the first values.
  double depthwise_filter_initializer_scale = 1;
  double pointwise_filter_initializer_scale = 1;
  /// The variables' scope: by default "separable_conv1d", "separable_conv1d_1", …
  std::optional<std::string> name;
  bool use_bias = true;
  std::optional<DType> master_dtype;
};

/// A filter for each channel, and then a dense layer.
Tensor separable_conv1d(const Tensor& x, const Dimension& output_dim,
                        const SeparableConv1dOptions& options = {});

/// y[…, i, fw:t, …] = x[…, i + first + t, …] for the offsets from `first` to `last`; zeros outside.
Tensor neighbours(const Tensor& x, const DimensionRef& dim, Index first, Index last);

// The same layers on windows that are cut already, along "fw", with the channels last. A
// Transformer masks single taps of them, and while decoding reads them from its cache.

Tensor conv1d_of_windows(const Tensor& windows, const Dimension& output_dim,
                         const Conv1dOptions& options);
Tensor separable_conv1d_of_windows(const Tensor& windows, const Dimension& output_dim,
                                   const SeparableConv1dOptions& options);

}  // namespace einloom::layers
