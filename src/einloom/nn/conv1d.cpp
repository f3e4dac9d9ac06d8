#include "einloom/nn/conv1d.h"

#include <algorithm>
#include <cmath>

#include "einloom/base/fail.h"
#include "einloom/nn/dense.h"
#include "einloom/nn/settings.h"
#include "einloom/nn/weights.h"
#include "einloom/ops/convolution.h"
#include "einloom/ops/named_einsum.h"
#include "einloom/ops/reshape.h"
#include "einloom/ops/slicing.h"

namespace einloom::layers {
namespace {

// Far beyond any filter, and small enough that sums of offsets can't overflow.
constexpr Index kMaxOffset = Index{1} << 16;

// The variable keeps Mesh TensorFlow's shape, which is that of a 2D filter. The result is [taps,
// channels, outputs], with the names that `conv` asks for.
Tensor filter_for(const Tensor& x, const Dimension& taps, const Dimension& output_dim,
                  const Conv1dOptions& options) {
  const auto& [name, size] = x.shape().dims().back();
  const VariableScope scope(x.graph(), options.name, "conv2d");
  const Tensor kernel = get_variable(
      x.mesh(), "kernel",
      {{"fh", 1}, taps, {name == output_dim.name ? "input_dim" : name, size}, output_dim},
      weights_for("conv1d", x, options.master_dtype, options.filter_initializer));
  return reshape(kernel, Shape{taps, {Shape{output_dim}.unused_name(name), size}, output_dim});
}

}  // namespace

Tensor neighbours(const Tensor& x, const DimensionRef& dim, Index first, Index last) {
  if (first > last || first < -kMaxOffset || last > kMaxOffset) {
    fail("a filter's relative positions {} and {} must be in order, and within {} of 0", first,
         last, kMaxOffset);
  }
  const Index size = x.shape().get_dim_by_name(dim).size;
  const Index before = std::max<Index>(-first, 0);
  const Tensor padded = pad(x, {before, std::max<Index>(last, 0)}, dim.name);
  return sliding_window(slice(padded, before + first, size + last - first, dim.name), dim.name,
                        {"fw", last - first + 1});
}

Tensor conv1d(const Tensor& x, const Dimension& output_dim, const Conv1dOptions& options) {
  spatial_dims("conv1d", x, 1);
  const Dimension taps{x.shape().unused_name("fw"),
                       expect_positive("conv1d: filter_size", options.filter_size)};
  expect_positive("conv1d: stride", options.stride);
  return conv(x, filter_for(x, taps, output_dim, options),
              {.strides = {options.stride}, .padding = options.padding});
}

Tensor conv1d_of_windows(const Tensor& windows, const Dimension& output_dim,
                         const Conv1dOptions& options) {
  const Dimension& taps = windows.shape().get_dim_by_name("fw");
  const Dimension& channels = windows.shape().dims().back();
  const Tensor filter = filter_for(windows, taps, output_dim, options);
  return einsum({rename_dimension(windows, channels, filter.shape()[1].name), filter},
                windows.shape() - Shape{taps, channels} + Shape{output_dim});
}

Tensor separable_conv1d_of_windows(const Tensor& windows, const Dimension& output_dim,
                                   const SeparableConv1dOptions& options) {
  const Dimension& taps = windows.shape().get_dim_by_name("fw");
  const Dimension& channels = windows.shape().dims().back();
  const auto normal = [](double scale, Index fan_in) {
    return initializers::truncated_normal(0, std::sqrt(scale / std::max<Index>(fan_in, 1)));
  };
  const VariableScope scope(windows.graph(), options.name, "separable_conv1d");
  const auto depthwise = [&](Index tap, const char* kind, const Initializer& initializer) {
    return get_variable(
        windows.mesh(), fmt::format("depthwise_conv_hack/depthwise_dense_{}/{}", tap, kind),
        {channels}, weights_for("separable_conv1d", windows, options.master_dtype, initializer));
  };
  std::vector<Tensor> filter;
  filter.reserve(taps.size);
  for (Index tap = 0; tap < taps.size; ++tap) {
    filter.push_back(
        depthwise(tap, "kernel", normal(options.depthwise_filter_initializer_scale, taps.size)));
  }
  Tensor hidden = einsum({windows, stack(filter, taps.name)}, windows.shape() - Shape{taps});
  if (options.use_bias) hidden = hidden + depthwise(0, "bias", initializers::zeros());
  return dense(
      hidden, output_dim,
      {.use_bias = options.use_bias,
       .master_dtype = options.master_dtype,
       .kernel_initializer = normal(options.pointwise_filter_initializer_scale, channels.size),
       .name = "pointwise_dense"});
}

Tensor separable_conv1d(const Tensor& x, const Dimension& output_dim,
                        const SeparableConv1dOptions& options) {
  return separable_conv1d_of_windows(neighbours(x, spatial_dims("separable_conv1d", x, 1)[0],
                                                options.min_relative_pos, options.max_relative_pos),
                                     output_dim, options);
}

}  // namespace einloom::layers
