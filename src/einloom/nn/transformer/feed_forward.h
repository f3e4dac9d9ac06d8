#pragma once

#include "einloom/nn/transformer/context.h"

namespace einloom::transformer {

/// "linear", "relu", "squared_relu", "gelu", "swish" or "silu", "sigmoid", "tanh", "elu", "selu" or
/// "softplus".
layers::Activation activation_by_name(std::string_view name);

struct DenseReluDenseOptions {
  Index hidden_size = 4096;
  double dropout_rate = 0;
  /// With several, each has weights of its own and the results are multiplied: a gated layer.
  std::vector<std::string> activation{"relu"};
  bool use_bias = false;
};

/// Two dense layers, with the dimension "d_ff" between them.
class DenseReluDense final : public TransformerLayer {
 public:
  explicit DenseReluDense(DenseReluDenseOptions options = {});
  Tensor call(Context& context, const Tensor& x) const override;
  std::string name() const override { return "DenseReluDense"; }

  /// The same with another name than "d_ff", and with weights for each entry of `experts`.
  Tensor apply(const Context& context, const Tensor& x, const std::string& hidden_name,
               const Shape& experts) const;

 private:
  DenseReluDenseOptions options_;
};

}  // namespace einloom::transformer
