#include "einloom/nn/transformer/stacks.h"

#include <algorithm>
#include <limits>

#include "einloom/base/fail.h"
#include "einloom/ir/graph_data.h"
#include "einloom/nn/norms.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/custom.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/reductions.h"
#include "einloom/ops/reshape.h"
#include "einloom/ops/sequence.h"
#include "einloom/ops/slicing.h"

namespace einloom::transformer {
namespace {

// Default names, such as "dense_1", are counted afresh at each call of a layer. So evaluating or
// decoding finds the variables that training made.
void forget_default_names(const Graph& graph, const std::string& scope) {
  std::erase_if(graph.data().name_counts,
                [&](const auto& entry) { return entry.first.find(scope) != std::string::npos; });
}

}  // namespace

LayerStack::LayerStack(Layers layers, Index num_layers, const StackOptions& options)
    : layers_(std::move(layers)),
      num_layers_(expect_layer_count("num_layers", num_layers)),
      options_(options) {
  if (std::ranges::count(layers_, nullptr) > 0) fail("LayerStack: a layer is null");
  expect_rate("dropout_rate", options_.dropout_rate);
}

Tensor LayerStack::call(Context& context, const Tensor& x) const {
  expect_within("LayerStack", {context.length_dim}, x.shape());
  // What the layers add to these is for this stack alone.
  auto given = context.shared_params;
  const Tensor y = call_layers(context, context.dropout(x, options_.dropout_rate));
  context.shared_params = std::move(given);
  return context.dropout(normalized(context, y), options_.dropout_rate);
}

Tensor LayerStack::normalized(const Context& context, const Tensor& x) const {
  return context.mask_padding(
      layers::rms_norm(x, model_dim(x), {options_.norm_epsilon, "rms_norm"}));
}

Tensor LayerStack::call_layers(Context& context, Tensor x) const {
  for (Index block = 0; block < num_layers_; ++block) {
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      x = call_layer(context, x, *layers_[i], fmt::format("block_{:03}/layer_{:03}", block, i));
    }
  }
  return x;
}

Tensor LayerStack::call_layer(Context& context, const Tensor& x, const TransformerLayer& layer,
                              const std::string& scope) const {
  const VariableScope outer(scope);
  forget_default_names(x.graph(), scope);
  const auto residual = [&](const std::vector<Tensor>& inputs) -> std::vector<Tensor> {
    const Tensor input = normalized(context, inputs[0]);
    const VariableScope inner(layer.name());
    const Tensor y = layer.call(context, input);
    if (!std::ranges::is_permutation(y.shape(), x.shape())) {
      fail("{}/{} turns {} into {}, but a layer in a stack must keep its shape", scope,
           layer.name(), to_string(x.shape()), to_string(y.shape()));
    }
    return {inputs[0] + context.dropout(cast(y, x.dtype()), options_.dropout_rate)};
  };
  const bool recomputes = options_.recompute_grads && !context.cache;
  return (recomputes ? recompute_grad(residual, {x}) : residual({x}))[0];
}

FunnelTransformerLayerStack::FunnelTransformerLayerStack(Layers layers, FunnelOptions funnel,
                                                         const StackOptions& options)
    : LayerStack(std::move(layers), 1, options), funnel_(std::move(funnel)) {
  if (funnel_.block_param_size.size() != funnel_.block_repeat_size.size()) {
    fail("block_param_size has {} entries, but block_repeat_size has {}",
         funnel_.block_param_size.size(), funnel_.block_repeat_size.size());
  }
  for (std::size_t block = 0; block < funnel_.block_param_size.size(); ++block) {
    const Index units = expect_layer_count("a block_param_size", funnel_.block_param_size[block]);
    const Index repeats =
        expect_layer_count("a block_repeat_size", funnel_.block_repeat_size[block]);
    expect_layer_count("block_param_size * block_repeat_size", units * repeats);
  }
  expect_positive("pooling_size", funnel_.pooling_size);
  expect_choice("pooling_type", funnel_.pooling_type, {"mean", "max", "min"});
  if (layers_.empty() ||
      layers_.size() % expect_positive("n_submodules", funnel_.n_submodules) != 0) {
    fail("{} layers don't make whole units of n_submodules, {}", layers_.size(),
         funnel_.n_submodules);
  }
}

Tensor FunnelTransformerLayerStack::call_layers(Context& context, Tensor x) const {
  if (context.autoregressive) {
    fail("a funnel pools later tokens into earlier ones, so it can't be autoregressive");
  }
  Index first_layer = 0;
  for (std::size_t block = 0; block < funnel_.block_param_size.size(); ++block) {
    bool pools = block > 0;
    for (Index unit = 0; unit < funnel_.block_param_size[block]; ++unit) {
      for (Index step = 0; step < funnel_.block_repeat_size[block] * funnel_.n_submodules; ++step) {
        const Index i = step % funnel_.n_submodules;
        x = call_layer(
            context, x, *layers_[(first_layer + i) % layers_.size()],
            fmt::format("funnel_block_{:03}/param_idx_{:03}/submodule_{:03}", block, unit, i));
        if (std::exchange(pools, false)) x = pool(context, x);
      }
      first_layer += funnel_.n_submodules;
    }
  }
  return x;
}

Tensor FunnelTransformerLayerStack::pool(Context& context, const Tensor& x) const {
  const Dimension length = context.length_dim;
  const Dimension window{"pool", funnel_.pooling_size};
  if (length.size % window.size != 0) {
    fail("the funnel's pooling_size, {}, must divide the length, which is {} here", window.size,
         length.size);
  }
  context.length_dim.size /= window.size;
  const auto windows = [&](const Tensor& t) {
    return replace_dimensions(t, length, {context.length_dim, window});
  };
  const auto firsts = [&](const Tensor& t) { return stride_tensor_1d(t, length, window.size); };

  Tensor counts = ones(x.mesh(), {window}, DType::Bool);
  if (context.sequence_id) {
    const Tensor id = firsts(*context.sequence_id);
    counts = equal(windows(*context.sequence_id), id);
    context.sequence_id = id;
  }
  if (context.position) context.position = floordiv(firsts(*context.position), window.size);
  if (context.inputs) context.inputs = firsts(*context.inputs);

  const Tensor values = windows(x);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const ReduceOptions along{.reduced_dim = window};
  if (funnel_.pooling_type == "max")
    return reduce_max(only_where(counts, values, -kInfinity), along);
  if (funnel_.pooling_type == "min")
    return reduce_min(only_where(counts, values, kInfinity), along);
  return reduce_sum(only_where(counts, values), along) / reduce_sum(counts, along);
}

}  // namespace einloom::transformer
