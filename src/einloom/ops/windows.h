#pragma once

// The geometry that convolution and pooling share.

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "einloom/base/scalar.h"
#include "einloom/ir/tensor.h"

namespace einloom {

/// "SAME" (⌈n / stride⌉ results; an odd amount has the extra at the end), "VALID" (none), or the
/// amounts before and after each spatial dimension.
using Padding = std::variant<std::string, std::vector<std::pair<Index, Index>>>;

/// How a window slides along one dimension: result p and tap t meet at
/// p · stride + t · dilation - before.
struct Slide {
  Dimension dim;
  Dimension taps;
  Index stride;
  Index dilation;
  Index before;
  Index count;  ///< Of results.

  Index span() const { return (taps.size - 1) * dilation + 1; }
};

/// One number per spatial dimension, from none (all 1), one, one each, or as TensorFlow writes
/// them, between a 1 for the batch and a 1 for the channels.
Extents per_dimension(std::string_view operation, std::string_view what, Extents values, int rank);

/// The `rank` dimensions before the last.
Shape spatial_dims(std::string_view operation, const Tensor& x, int rank);

std::vector<Slide> plan_slides(std::string_view operation, const Shape& spatial, const Shape& taps,
                               const Extents& strides, const Extents& dilations,
                               const Padding& padding);

/// `shape` with each slide's count in place of its dimension's size.
Shape slid(Shape shape, const std::vector<Slide>& slides);

/// A view with the dimensions `slid(x.shape(), slides)` and then the taps; `fill` lies outside x.
Tensor windows_of(const Tensor& x, const std::vector<Slide>& slides, Scalar fill = 0);
/// Several such views, of one padded copy.
std::vector<Tensor> windows_of_each(const Tensor& x,
                                    const std::vector<std::vector<Slide>>& slidings,
                                    Scalar fill = 0);

}  // namespace einloom
