#pragma once

// Inputs are [batch..., spatial..., channels], and spatial dimensions keep their names. Any
// dimension may be split; halos follow from the windows.

#include "einloom/ops/windows.h"

namespace einloom {

struct ConvolutionOptions {
  Extents strides;  ///< See per_dimension.
  Padding padding = "SAME";
  Extents dilations;
  /// The channels of the input and of the output each fall into this many runs, which go in pairs.
  Index groups = 1;
};

/// y[p, o] = Σ x[p · stride + t · dilation - before, c] · filter[t, c, o]. The filter is
/// [taps..., channels / groups, output channels], and its rank gives the number of spatial
/// dimensions. Its channels have the input's name, with any underscores in front.
Tensor conv(const Tensor& x, const Tensor& filter, const ConvolutionOptions& options = {});

/// The adjoint of conv, so the filter is [taps..., output channels / groups, channels]. A size n
/// becomes n · stride for SAME, (n - 1) · stride + max(span, stride) for VALID, and otherwise
/// (n - 1) · stride + span less the paddings.
Tensor conv_transpose(const Tensor& x, const Tensor& filter,
                      const ConvolutionOptions& options = {});

struct PoolOptions {
  Extents strides;  ///< By default the window's sizes.
  Padding padding = "VALID";
};

/// Over the `window.size()` dimensions before the last. Tied maxima share the gradient.
Tensor max_pool(const Tensor& x, const Extents& window, const PoolOptions& options = {});
/// The padding doesn't count towards a mean.
Tensor avg_pool(const Tensor& x, const Extents& window, const PoolOptions& options = {});

}  // namespace einloom
