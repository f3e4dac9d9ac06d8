#include "einloom/models/byte_model.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "einloom/base/fail.h"
#include "einloom/nn/learning_rate_schedules.h"
#include "einloom/nn/losses.h"
#include "einloom/nn/optimizers.h"
#include "einloom/nn/transformer/attention_layers.h"
#include "einloom/nn/transformer/moe.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/reductions.h"
#include "einloom/transform/gradients.h"

namespace einloom::models {
namespace {

using Layer = std::shared_ptr<const transformer::TransformerLayer>;

constexpr Index kByteValues = 256;
constexpr double kRotaryBase = 10000;  // The value of the paper, and of most models since.

Layer attention_layer(const ModelConfig& config) {
  expect_choice("attention", config.attention, {"plain", "local", "talking_heads"});
  expect_choice("positions", config.positions, {"rotary", "relative", "learned"});
  const bool is_rotary = config.positions == "rotary";
  transformer::RelativeAttention relative;
  if (config.positions == "relative") relative.type = "bias_shared";

  if (config.attention == "talking_heads") {
    if (is_rotary) fail(R"(attention "talking_heads" needs positions "relative" or "learned")");
    const Index heads = expect_positive("num_heads", config.num_heads);
    return std::make_shared<transformer::TalkingHeadsSelfAttention>(
        transformer::TalkingHeadsOptions{.key_heads_dims = {{"key_heads", heads}},
                                         .softmax_heads_dims = {{"heads", heads}},
                                         .value_heads_dims = {{"value_heads", heads}},
                                         .key_size = config.key_value_size,
                                         .value_size = config.key_value_size,
                                         .relative = relative});
  }
  transformer::SelfAttentionOptions options{.num_heads = config.num_heads,
                                            .key_value_size = config.key_value_size,
                                            .relative = relative,
                                            .fold_scaling_into_initializer = false};
  if (is_rotary) options.rotary_base = kRotaryBase;
  if (config.attention == "plain") return std::make_shared<transformer::SelfAttention>(options);
  return std::make_shared<transformer::LocalSelfAttention>(config.radius, options);
}

Layer feed_forward_layer(const ModelConfig& config) {
  expect_positive("d_ff", config.d_ff);
  if (config.num_experts == 0) {
    return std::make_shared<transformer::DenseReluDense>(transformer::DenseReluDenseOptions{
        .hidden_size = config.d_ff, .activation = config.activation});
  }
  return std::make_shared<transformer::MoE1D>(
      transformer::MoEOptions{.num_experts = config.num_experts,
                              .hidden_size = config.d_ff,
                              .activation = config.activation,
                              .moe_gating = "switch"});
}

transformer::Unitransformer model_of(const ModelConfig& config, double dropout_rate = 0) {
  if (config.length < 2) fail("length is {}, but must be at least 2", config.length);
  return {std::make_shared<transformer::LayerStack>(
              transformer::Layers{attention_layer(config), feed_forward_layer(config)},
              config.num_layers, transformer::StackOptions{.dropout_rate = dropout_rate}),
          {.d_model = config.d_model,
           .input_vocab_size = kByteValues,
           .output_vocab_size = kByteValues,
           .max_length = config.length,
           .z_loss = 0,
           .positional_embedding = config.positions == "learned"}};
}

std::unique_ptr<optimize::Optimizer> optimizer_of(const TrainingConfig& training,
                                                  const Tensor& rate) {
  if (expect_choice("optimizer", training.optimizer, {"adamw", "adafactor"}) == 1) {
    return std::make_unique<optimize::AdafactorOptimizer>(
        optimize::AdafactorOptions{.learning_rate = rate});
  }
  // A short memory of the squares suits runs of a few thousand steps.
  return std::make_unique<optimize::AdamWOptimizer>(
      rate, optimize::AdamOptions{.weight_decay_rate = training.weight_decay,
                                  .beta_2 = 0.99,
                                  .exclude_from_weight_decay = {"norm", "bias"}});
}

void expect_valid(const TrainingConfig& training) {
  expect_positive("steps", training.steps);
  expect_positive("batch_size", training.batch_size);
  expect_positive("evaluate_every", training.evaluate_every);
  expect_positive("save_every", training.save_every);
  expect_choice("dtype", training.dtype, {"float32", "bfloat16"});
  for (const auto& [name, value] : {std::pair("learning_rate", training.learning_rate),
                                    {"warmup", training.warmup},
                                    {"decay", training.decay},
                                    {"weight_decay", training.weight_decay},
                                    {"clip_norm", training.clip_norm},
                                    {"seed", static_cast<double>(training.seed)}}) {
    if (!(value >= 0) || std::isinf(value)) {
      fail("{} is {}, but must be finite and at least 0", name, value);
    }
  }
}

}  // namespace

ByteModel::ByteModel(const Mesh& mesh, ModelConfig config)
    : mesh_(mesh),
      config_(std::move(config)),
      generator_(mesh, [model = model_of(config_)](const Tensor& prompts,
                                                   transformer::DecodeOptions options) {
        options.stop_at_token = 0;
        options.never_end = true;
        options.remove_partial_sequences = true;
        return model.decode(prompts, options);
      }) {
  model_of(config_).call_simple(zeros(mesh, "length:1", DType::Int32), {}, false);
}

TrainingStep ByteModel::training_step(const TrainingConfig& training) const {
  expect_valid(training);
  const transformer::Unitransformer model = model_of(config_, training.dropout_rate);
  const VariableDType types{.activation_dtype =
                                training.dtype == "bfloat16" ? DType::BFloat16 : DType::Float32};
  const Tensor tokens = placeholder(
      mesh_, "tokens", {{"batch", training.batch_size}, {"length", config_.length}}, DType::Int32);
  const Tensor inputs = transformer::autoregressive_inputs(tokens);
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the loss is asked for.
  const Tensor loss = *model.call_simple(inputs, tokens, true, {.variable_dtype = types}).loss;

  const std::vector<Tensor> variables = mesh_.graph().trainable_variables();
  optimize::OptionalTensors grads = gradients({loss}, variables);
  if (training.clip_norm > 0)
    grads = optimize::clip_by_global_norm(grads, training.clip_norm).first;
  const Tensor step = optimize::get_or_create_global_step(mesh_);
  const Tensor rate =
      training.learning_rate *
      learning_rate_schedules::linear_warmup(step + 1, training.steps, training.warmup) *
      learning_rate_schedules::linear_decay(step, training.steps, training.decay);
  std::vector<Update> updates = optimizer_of(training, rate)->apply_grads(grads, variables);

  const Tensor logits =
      model.call_simple(inputs, {}, false, {transformer::Mode::Eval, types}).logits;
  const Tensor nats = layers::softmax_cross_entropy_with_logits(to_float(logits), tokens,
                                                                model.output_vocab_dim(), 0);
  return {step,
          rate,
          to_float(loss) * std::numbers::log2e,
          std::move(updates),
          reduce_sum(where(tokens > 0, nats, 0)) * std::numbers::log2e,
          reduce_sum(tokens > 0)};
}

std::string ByteModel::generate(const Runtime& runtime, const std::string& prompt, Index count,
                                const Sampling& sampling) {
  if (count < 0) fail("max_new_tokens is {}, but must be at least 0", count);
  if (prompt.find('\0') != std::string::npos) fail("the prompt has a zero byte");
  const Index length = config_.length;
  std::string text = prompt;
  for (Index left = count; left > 0;) {
    const Index kept = std::min(std::ssize(text), std::max(length / 2, length - left));
    const Index steps = std::min(left, length - kept);
    Tokens context(kept);
    std::transform(text.end() - kept, text.end(), context.begin(),
                   [](unsigned char byte) { return byte; });
    const Tokens added = generator_(runtime, {context}, length, length, steps, sampling)[0];
    for (const std::int32_t byte : added) text.push_back(static_cast<char>(byte));
    left -= steps;
  }
  return text.substr(prompt.size());
}

}  // namespace einloom::models
