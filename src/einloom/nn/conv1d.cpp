#include "einloom/nn/conv1d.h"

#include <algorithm>
#include <cmath>

#include "einloom/base/fail.h"
#include "einloom/nn/dense.h"
#include "einloom/ops/named_einsum.h"
#include "einloom/ops/reshape.h"
#include "einloom/ops/slicing.h"

namespace einloom::layers {
namespace {

// Far beyond any filter, and small enough that sums of offsets can't overflow.
constexpr Index kMaxOffset = Index{1} << 16;

const Dimension& length_of(std::string_view operation, const Tensor& x) {
  if (x.shape().ndims() < 2) {
    fail("{}: the input {} needs a length and channels", operation, to_string(x));
  }
  if (!is_inexact(x.dtype())) {
    fail<TypeError>("{}: the input {} is {}. Cast it to a float type.", operation, to_string(x),
                    name_of(x.dtype()));
  }
  return x.shape()[x.shape().ndims() - 2];
}

VariableOptions weights_for(const Tensor& x, std::optional<DType> master_dtype,
                            Initializer initializer) {
  return {master_dtype.value_or(accumulator_type(x.dtype())), x.dtype(), std::move(initializer)};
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

Tensor conv1d_of_windows(const Tensor& windows, const Dimension& output_dim,
                         const Conv1dOptions& options) {
  const Dimension& taps = windows.shape().get_dim_by_name("fw");
  const Dimension& channels = windows.shape().dims().back();
  const Dimension input{channels.name == output_dim.name ? "input_dim" : channels.name,
                        channels.size};
  const VariableScope scope(windows.graph(), options.name, "conv2d");
  const Tensor kernel =
      get_variable(windows.mesh(), "kernel", {{"fh", 1}, taps, input, output_dim},
                   weights_for(windows, options.master_dtype, options.filter_initializer));
  return einsum({rename_dimension(windows, channels, input.name),
                 reshape(kernel, Shape{taps, input, output_dim})},
                windows.shape() - Shape{taps, channels} + Shape{output_dim});
}

Tensor conv1d(const Tensor& x, const Dimension& output_dim, const Conv1dOptions& options) {
  const auto& [name, size] = length_of("conv1d", x);
  if (options.filter_size < 1 || options.filter_size > kMaxOffset || options.stride < 1) {
    fail("conv1d: the filter's size {} must be from 1 to {}, and the stride {} positive",
         options.filter_size, kMaxOffset, options.stride);
  }
  if (options.padding != "SAME" && options.padding != "VALID") {
    fail(R"(conv1d: padding is "SAME" or "VALID", not "{}")", options.padding);
  }
  const Index last_start = (size - 1) / options.stride * options.stride;
  const Index zeros =
      options.padding == "SAME" ? std::max<Index>(last_start + options.filter_size - size, 0) : 0;
  return conv1d_of_windows(sliding_window(pad(x, {zeros / 2, zeros - zeros / 2}, name), name,
                                          {"fw", options.filter_size}, options.stride),
                           output_dim, options);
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
    return get_variable(windows.mesh(),
                        fmt::format("depthwise_conv_hack/depthwise_dense_{}/{}", tap, kind),
                        {channels}, weights_for(windows, options.master_dtype, initializer));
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
  return separable_conv1d_of_windows(neighbours(x, length_of("separable_conv1d", x),
                                                options.min_relative_pos, options.max_relative_pos),
                                     output_dim, options);
}

}  // namespace einloom::layers
