#pragma once

// The language model of `einloom train`, whose tokens are bytes. docs/command_line.md describes the
// settings. With the defaults, two cores train it in a few minutes.

#include <string>
#include <vector>

#include "einloom/models/generator.h"
#include "einloom/nn/transformer/models.h"

namespace einloom::models {

struct ModelConfig {
  Index length = 128;
  Index d_model = 128;
  Index num_layers = 4;
  Index num_heads = 4;
  Index key_value_size = 32;
  Index d_ff = 384;
  std::vector<std::string> activation{"gelu", "linear"};
  std::string attention = "plain";
  Index radius = 64;
  std::string positions = "rotary";
  Index num_experts = 0;
};

struct TrainingConfig {
  Index steps = 1000;
  Index batch_size = 32;
  std::string optimizer = "adamw";
  double learning_rate = 0.003;
  double warmup = 0.05;
  double decay = 0.5;
  double weight_decay = 0.1;
  double clip_norm = 1;
  double dropout_rate = 0;
  std::string dtype = "float32";
  Index seed = 0;
  double held_out = 0.05;
  Index evaluation_bytes = 250000;
  Index evaluate_every = 250;
  Index save_every = 250;
};

/// The tensors of a training run. They take the placeholder "tokens", a batch of TextData.
struct TrainingStep {
  Tensor step;
  Tensor learning_rate;
  /// In bits per byte, with dropout and the experts' own loss.
  Tensor loss;
  std::vector<Update> updates;
  /// For evaluation: the bits that the model needs for the batch, and the bytes in it.
  Tensor bits;
  Tensor bytes;
};

class ByteModel {
 public:
  /// Creates the variables.
  ByteModel(const Mesh& mesh, ModelConfig config);

  TrainingStep training_step(const TrainingConfig& training) const;

  /// The `count` bytes that follow `prompt`. Once the model's length is used up, it goes on from
  /// the last half.
  std::string generate(const Runtime& runtime, const std::string& prompt, Index count,
                       const Sampling& sampling = {});

 private:
  Mesh mesh_;
  ModelConfig config_;
  Generator generator_;
};

}  // namespace einloom::models
