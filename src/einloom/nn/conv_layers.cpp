#include "einloom/nn/conv_layers.h"

#include "einloom/base/fail.h"
#include "einloom/nn/weights.h"

namespace einloom::layers {
namespace {

Tensor conv_layer(int rank, bool is_transposed, const Tensor& x, const Dimension& output_dim,
                  const ConvLayerOptions& options) {
  const std::string name = fmt::format("conv{}d{}", rank, is_transposed ? "_transpose" : "");
  spatial_dims(name, x, rank);
  const auto or_default = [](const Extents& given, Index usual) {
    return given.empty() ? Extents{usual} : given;
  };
  const Extents sizes = per_dimension(name, "filter sizes",
                                      or_default(options.filter_size, is_transposed ? 2 : 3), rank);
  constexpr std::array kTapNames{"fd", "fh", "fw"};
  std::vector<Dimension> dims;
  dims.reserve(rank + 2);
  for (int i = 0; i < rank; ++i)
    dims.push_back({x.shape().unused_name(kTapNames[3 - rank + i]), sizes[i]});

  Dimension input = x.shape().dims().back();
  input.name = Shape{output_dim}.unused_name(input.name);
  Dimension inner = is_transposed ? output_dim : input;
  if (options.groups < 1 || inner.size % options.groups != 0) {
    fail("{}: {} channels don't fall into {} groups", name, inner.size, options.groups);
  }
  inner.size /= options.groups;
  dims.insert(dims.end(), {inner, is_transposed ? input : output_dim});

  const VariableScope scope(x.graph(), options.name, name);
  const Tensor filter =
      get_variable(x.mesh(), "kernel", dims, weights_for(name, x, {}, options.filter_initializer));
  const ConvolutionOptions geometry{or_default(options.strides, is_transposed ? 2 : 1),
                                    options.padding, options.dilations, options.groups};
  return (is_transposed ? conv_transpose : conv)(x, filter, geometry);
}

}  // namespace

Tensor conv2d(const Tensor& x, const Dimension& output_dim, const ConvLayerOptions& options) {
  return conv_layer(2, false, x, output_dim, options);
}

Tensor conv3d(const Tensor& x, const Dimension& output_dim, const ConvLayerOptions& options) {
  return conv_layer(3, false, x, output_dim, options);
}

Tensor conv2d_transpose(const Tensor& x, const Dimension& output_dim,
                        const ConvLayerOptions& options) {
  return conv_layer(2, true, x, output_dim, options);
}

Tensor conv3d_transpose(const Tensor& x, const Dimension& output_dim,
                        const ConvLayerOptions& options) {
  return conv_layer(3, true, x, output_dim, options);
}

}  // namespace einloom::layers
