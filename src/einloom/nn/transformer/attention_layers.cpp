#include "einloom/nn/transformer/attention_layers.h"

#include <algorithm>
#include <cmath>

#include "einloom/base/fail.h"
#include "einloom/nn/transformer/memory.h"
#include "einloom/nn/transformer/positions.h"
#include "einloom/ops/named_einsum.h"
#include "einloom/ops/reshape.h"

namespace einloom::transformer {
namespace {

// The variance of the first weights is `gain` / fan-in.
Tensor project(const Context& context, const Tensor& x, const Shape& reduced, const Shape& new_dims,
               const std::string& name, double gain = 1) {
  return context.dense(
      x, new_dims,
      {.reduced_dims = reduced,
       .use_bias = false,
       .kernel_initializer = initializers::truncated_normal(0, std::sqrt(gain / reduced.size())),
       .name = name});
}

Tensor project_input(const Context& context, const Tensor& x, const Shape& new_dims,
                     const std::string& name, double gain = 1) {
  return project(context, x, {model_dim(x)}, new_dims, name, gain);
}

// The map of the logits or the weights from the heads `from` to the heads `to`.
layers::HeadMixing mixing(const Context& context, const Tensor& x, const Memory& memory,
                          const TalkingHeadsOptions& options, const std::string& name,
                          const Shape& from, const Shape& to) {
  const Shape summed = from - to;
  const Shape added = to - from;
  if (summed.ndims() == 0 && added.ndims() == 0) return {};
  const Shape shape = (from - summed) + summed + added;
  const VariableScope scope(name);
  const Tensor fixed = context.variable(
      "kernel", shape, initializers::truncated_normal(0, 1 / std::sqrt(summed.size())));
  layers::HeadMixing mixing{{fixed}, summed};
  for (const bool is_memory : {false, true}) {
    const std::string kind = fmt::format("{}2{}", is_memory ? 'm' : 'x', name[0]);
    if (std::ranges::count(options.dynamic_projections, kind) == 0) continue;
    const Tensor term =
        project_input(context, is_memory ? memory.source() : x, shape,
                      fmt::format("{}_dynamic_{}", name, mixing.matrices.size() - 1),
                      options.dynamic_projections_init_scale / summed.size());
    mixing.matrices.push_back(is_memory ? memory.keep(term) : term);
  }
  return mixing;
}

void expect_heads(std::string_view setting, const Shape& heads) {
  for (const Dimension& dim : heads) expect_positive(setting, dim.size);
}

}  // namespace

SelfAttention::SelfAttention(SelfAttentionOptions options, bool reads_encoder,
                             std::optional<Index> radius)
    : options_(std::move(options)), reads_encoder_(reads_encoder), radius_(radius) {
  const Index heads = expect_positive("num_heads", options_.num_heads);
  if (options_.num_memory_heads == 0) options_.num_memory_heads = heads;
  if (heads % expect_positive("num_memory_heads", options_.num_memory_heads) != 0) {
    fail("num_memory_heads, {}, must divide num_heads, {}", options_.num_memory_heads, heads);
  }
  expect_positive("key_value_size", options_.key_value_size);
  expect_rate("dropout_rate", options_.dropout_rate);
  expect_valid(options_.relative);
}

Tensor SelfAttention::call(Context& context, const Tensor& x) const {
  const Memory memory(context, x, reads_encoder_);
  const Dimension d_kv{"d_kv", options_.key_value_size};
  const Index groups = options_.num_memory_heads;
  const Shape all_heads{{"heads", options_.num_heads}};
  // "heads" is what layouts split: the groups, unless there is only one.
  const Shape memory_heads = groups == 1 ? Shape() : Shape{{"heads", groups}};
  const Shape query_heads =
      groups == 1 || groups == options_.num_heads
          ? all_heads
          : memory_heads + Shape{{"query_heads", options_.num_heads / groups}};

  // Variables keep the heads and their channels in one dimension.
  const auto heads_of = [&](const Tensor& input, const char* name, const Shape& heads,
                            double gain) {
    const Shape d_model{model_dim(input)};
    const Shape channels = heads + Shape{d_kv};
    const Tensor weights =
        context.variable(name, d_model + Shape{combined_dimension(channels)},
                         initializers::random_normal(0, std::sqrt(gain / d_model.size())));
    return einsum({input, reshape(weights, d_model + channels)},
                  input.shape() - d_model + channels);
  };
  const auto rotated = [&](const Tensor& heads, const Tensor& position) {
    return options_.rotary_base ? rotary_embedding(heads, position, d_kv, *options_.rotary_base)
                                : heads;
  };
  const bool is_folded = options_.fold_scaling_into_initializer;
  const double scale = is_folded ? 1 : 1 / std::sqrt(d_kv.size);
  const Tensor plain_q = heads_of(x, "q", query_heads, is_folded ? 1.0 / d_kv.size : 1);
  const Tensor plain_k =
      heads_of(memory.source(), options_.shared_kv ? "kv" : "k", memory_heads, 1);
  const Tensor k = memory.keep(rotated(plain_k, memory.source_position()));
  const Tensor v =
      options_.shared_kv && !options_.rotary_base
          ? k
          : memory.keep(options_.shared_kv ? plain_k
                                           : heads_of(memory.source(), "v", memory_heads, 1));

  layers::AttentionOptions attention = memory.options(d_kv, options_.dropout_rate);
  attention.scale = scale;
  attention.bias = memory.bias(options_.relative, is_folded ? plain_q : plain_q * scale, d_kv,
                               {query_heads, query_heads, all_heads});
  if (radius_) {
    attention.window = {1 - *radius_, context.autoregressive ? 0 : *radius_};
    if (context.position) {
      attention.query_position = context.position;
      attention.memory_position = context.memory_position();
    }
  }
  const Tensor u = layers::attention(rotated(plain_q, context.get_position()), k, v, attention);

  const Shape channels = query_heads + Shape{d_kv};
  const Tensor o = context.variable("o", {combined_dimension(channels), model_dim(x)},
                                    initializers::random_normal(0, 1 / std::sqrt(channels.size())));
  return einsum({u, reshape(o, channels + Shape{model_dim(x)})}, x.shape());
}

TalkingHeadsSelfAttention::TalkingHeadsSelfAttention(TalkingHeadsOptions options,
                                                     bool reads_encoder)
    : options_(std::move(options)), reads_encoder_(reads_encoder) {
  expect_heads("a size in key_heads_dims", options_.key_heads_dims);
  expect_heads("a size in softmax_heads_dims", options_.softmax_heads_dims);
  expect_heads("a size in value_heads_dims", options_.value_heads_dims);
  merge("talking heads", options_.key_heads_dims, options_.softmax_heads_dims);
  merge("talking heads", options_.softmax_heads_dims, options_.value_heads_dims);
  expect_positive("key_size", options_.key_size);
  expect_positive("value_size", options_.value_size);
  expect_rate("dropout_rate", options_.dropout_rate);
  expect_valid(options_.relative);
  for (const std::string& kind : options_.dynamic_projections) {
    expect_choice("a dynamic projection", kind, {"x2l", "m2l", "x2w", "m2w"});
  }
}

Tensor TalkingHeadsSelfAttention::call(Context& context, const Tensor& x) const {
  const Memory memory(context, x, reads_encoder_);
  const Dimension d_k{"d_k", options_.key_size};
  const Shape& key_heads = options_.key_heads_dims;
  const Shape& softmax_heads = options_.softmax_heads_dims;
  const Shape keys = key_heads + Shape{d_k};
  const Shape values = options_.value_heads_dims + Shape{{"d_v", options_.value_size}};
  const Tensor q = project_input(context, x, keys, "q", 1.0 / d_k.size);
  const Tensor k = memory.keep(project_input(context, memory.source(), keys, "k"));
  const Tensor v = memory.keep(project_input(context, memory.source(), values, "v"));

  layers::AttentionOptions attention = memory.options(d_k, options_.dropout_rate);
  attention.bias =
      memory.bias(options_.relative, q, d_k, {key_heads, softmax_heads, softmax_heads});
  attention.logits_mixing =
      mixing(context, x, memory, options_, "logits", key_heads, softmax_heads);
  attention.weights_mixing =
      mixing(context, x, memory, options_, "weights", softmax_heads, options_.value_heads_dims);
  return project(context, layers::attention(q, k, v, attention), values, {model_dim(x)}, "y");
}

GeneralBilinearSelfAttention::GeneralBilinearSelfAttention(GeneralBilinearOptions options,
                                                           bool reads_encoder)
    : options_(std::move(options)), reads_encoder_(reads_encoder) {
  expect_heads("a size in heads_dims", options_.heads_dims);
  expect_rate("dropout_rate", options_.dropout_rate);
  expect_valid(options_.relative);
}

Tensor GeneralBilinearSelfAttention::call(Context& context, const Tensor& x) const {
  const Memory memory(context, x, reads_encoder_);
  const Shape& heads = options_.heads_dims;
  const Tensor keys = memory.keep(memory.source());
  const Dimension& key_dim = model_dim(keys);
  const Dimension value_dim{"_d_model", key_dim.size};
  const Tensor q = project_input(context, x, heads + Shape{key_dim}, "q", 1.0 / key_dim.size);

  layers::AttentionOptions attention = memory.options(key_dim, options_.dropout_rate);
  attention.bias = memory.bias(options_.relative, q, key_dim, {heads, heads, heads});
  const Tensor u =
      layers::attention(q, keys, rename_dimension(keys, key_dim, value_dim.name), attention);
  return project(context, u, heads + Shape{value_dim}, {model_dim(x)}, "y");
}

}  // namespace einloom::transformer
