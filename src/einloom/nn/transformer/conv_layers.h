#pragma once

// These filters read neither padding nor another packed sequence, and give zeros on padding. Unless
// the model is autoregressive, where 0 starts a sequence, a token of 0 is read as padding too.

#include "einloom/nn/conv1d.h"
#include "einloom/nn/transformer/context.h"

namespace einloom::transformer {

/// The filter is centred, or in an autoregressive model ends at the current position.
class Conv1DLayer final : public TransformerLayer {
 public:
  Conv1DLayer(Index filter_size, Index output_size, std::string_view activation = "linear");
  Tensor call(Context& context, const Tensor& x) const override;
  std::string name() const override { return "Conv1DLayer"; }

 private:
  Index filter_size_;
  Index output_size_;
  layers::Activation activation_;
};

/// An autoregressive model refuses a `max_relative_pos` above 0.
class SeparableConv1DLayer final : public TransformerLayer {
 public:
  SeparableConv1DLayer(layers::SeparableConv1dOptions filter, Index output_size,
                       std::string_view activation = "linear");
  Tensor call(Context& context, const Tensor& x) const override;
  std::string name() const override { return "SeparableConv1DLayer"; }

 private:
  layers::SeparableConv1dOptions filter_;
  Index output_size_;
  layers::Activation activation_;
};

}  // namespace einloom::transformer
