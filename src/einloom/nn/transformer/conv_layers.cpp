#include "einloom/nn/transformer/conv_layers.h"

#include "einloom/base/fail.h"
#include "einloom/nn/transformer/feed_forward.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/indexing.h"
#include "einloom/ops/reshape.h"

namespace einloom::transformer {
namespace {

// What each position's filter reads, along "fw", with the channels last.
Tensor windows_of(Context& context, Tensor x, Index first, Index last) {
  const Shape channels{model_dim(x)};
  x = transpose(x, x.shape() - channels + channels);
  if (context.inputs && !context.autoregressive) x = only_where(not_equal(*context.inputs, 0), x);
  const Tensor memory = context.remember(x);
  if (context.step_index()) {
    const Dimension taps{"fw", last - first + 1};
    return gather(memory, context.get_position() + (range(context.mesh, taps) + first),
                  "memory_length", x.shape() - channels + Shape{taps} + channels);
  }
  Tensor windows = layers::neighbours(x, context.length_dim, first, last);
  if (!context.sequence_id) return windows;
  const Tensor& id = *context.sequence_id;
  return only_where(equal(layers::neighbours(id, context.length_dim, first, last), id), windows);
}

}  // namespace

Conv1DLayer::Conv1DLayer(Index filter_size, Index output_size, std::string_view activation)
    : filter_size_(expect_positive("filter_size", filter_size)),
      output_size_(expect_positive("output_size", output_size)),
      activation_(activation_by_name(activation)) {}

Tensor Conv1DLayer::call(Context& context, const Tensor& x) const {
  const Index back = context.autoregressive ? filter_size_ - 1 : (filter_size_ - 1) / 2;
  const Tensor y = layers::conv1d_of_windows(
      windows_of(context, x, -back, filter_size_ - 1 - back), {"d_model", output_size_},
      {.master_dtype = context.variable_dtype.slice_dtype, .name = "conv2d"});
  return context.mask_padding(activation_(y));
}

SeparableConv1DLayer::SeparableConv1DLayer(layers::SeparableConv1dOptions filter, Index output_size,
                                           std::string_view activation)
    : filter_(std::move(filter)),
      output_size_(expect_positive("output_size", output_size)),
      activation_(activation_by_name(activation)) {
  if (!filter_.name) filter_.name = "separable_conv1d";
}

Tensor SeparableConv1DLayer::call(Context& context, const Tensor& x) const {
  if (context.autoregressive && filter_.max_relative_pos > 0) {
    fail(
        "SeparableConv1DLayer: max_relative_pos is {}, but an autoregressive model can't look "
        "ahead",
        filter_.max_relative_pos);
  }
  layers::SeparableConv1dOptions filter = filter_;
  filter.master_dtype = context.variable_dtype.slice_dtype;
  const Tensor y = layers::separable_conv1d_of_windows(
      windows_of(context, x, filter.min_relative_pos, filter.max_relative_pos),
      {"d_model", output_size_}, filter);
  return context.mask_padding(activation_(y));
}

}  // namespace einloom::transformer
