#pragma once

#include <optional>
#include <string>

#include "einloom/ops/convolution.h"
#include "einloom/ops/variables.h"

namespace einloom::layers {

struct ConvLayerOptions {
  Extents filter_size;  ///< By default 3, or 2 for a transpose.
  Extents strides;      ///< By default 1, or 2 for a transpose.
  Padding padding = "SAME";
  /// By default glorot_uniform.
  Initializer filter_initializer;
  /// The scope of the variable "kernel": by default the function's name, then with "_1", "_2", …
  std::optional<std::string> name;
  Extents dilations;
  Index groups = 1;
};

// `conv` or `conv_transpose` with a filter of its own, and no bias. The filter's taps are named
// "fd", "fh" and "fw"; it is stored in at least float32.

Tensor conv2d(const Tensor& x, const Dimension& output_dim, const ConvLayerOptions& options = {});
Tensor conv3d(const Tensor& x, const Dimension& output_dim, const ConvLayerOptions& options = {});
Tensor conv2d_transpose(const Tensor& x, const Dimension& output_dim,
                        const ConvLayerOptions& options = {});
Tensor conv3d_transpose(const Tensor& x, const Dimension& output_dim,
                        const ConvLayerOptions& options = {});

inline Tensor max_pool2d(const Tensor& x, std::array<Index, 2> ksize = {2, 2}) {
  return max_pool(x, {ksize.begin(), ksize.end()});
}
inline Tensor max_pool3d(const Tensor& x, std::array<Index, 3> ksize = {2, 2, 2}) {
  return max_pool(x, {ksize.begin(), ksize.end()});
}
inline Tensor avg_pool2d(const Tensor& x, std::array<Index, 2> ksize = {2, 2}) {
  return avg_pool(x, {ksize.begin(), ksize.end()});
}
inline Tensor avg_pool3d(const Tensor& x, std::array<Index, 3> ksize = {2, 2, 2}) {
  return avg_pool(x, {ksize.begin(), ksize.end()});
}

}  // namespace einloom::layers
