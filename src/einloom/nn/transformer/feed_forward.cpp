#include "einloom/nn/transformer/feed_forward.h"

#include "einloom/base/fail.h"
#include "einloom/ops/elementwise.h"

namespace einloom::transformer {

layers::Activation activation_by_name(std::string_view name) {
  using Function = Tensor (*)(const Tensor&);
  static constexpr std::pair<std::string_view, Function> kActivations[] = {
      {"linear", [](const Tensor& x) { return x; }},
      {"relu", relu},
      {"squared_relu", squared_relu},
      {"gelu", gelu},
      {"swish", swish},
      {"silu", swish},
      {"sigmoid", sigmoid},
      {"tanh", tanh},
      {"elu", elu},
      {"selu", selu},
      {"softplus", softplus}};
  std::vector<std::string_view> names;
  for (const auto& entry : kActivations) names.push_back(entry.first);
  return kActivations[expect_choice("activation", name, names)].second;
}

DenseReluDense::DenseReluDense(DenseReluDenseOptions options) : options_(std::move(options)) {
  expect_positive("hidden_size", options_.hidden_size);
  expect_rate("dropout_rate", options_.dropout_rate);
  if (options_.activation.empty()) fail("the list of activations is empty");
  for (const std::string& activation : options_.activation) activation_by_name(activation);
}

Tensor DenseReluDense::call(Context& context, const Tensor& x) const {
  return apply(context, x, "d_ff", {});
}

Tensor DenseReluDense::apply(const Context& context, const Tensor& x,
                             const std::string& hidden_name, const Shape& experts) const {
  const Dimension hidden{hidden_name, options_.hidden_size};
  const auto branch = [&](std::size_t i) {
    return context.dense(
        x, {hidden},
        {.reduced_dims = model_dim(x),
         .expert_dims = experts,
         .use_bias = options_.use_bias,
         .activation = activation_by_name(options_.activation[i]),
         .name = options_.activation.size() == 1 ? std::string("wi") : fmt::format("wi_{}", i)});
  };
  Tensor h = branch(0);
  for (std::size_t i = 1; i < options_.activation.size(); ++i) h = h * branch(i);
  return context.dense(context.dropout(h, options_.dropout_rate), {model_dim(x)},
                       {.reduced_dims = hidden,
                        .expert_dims = experts,
                        .use_bias = options_.use_bias,
                        .name = "wo"});
}

}  // namespace einloom::transformer
