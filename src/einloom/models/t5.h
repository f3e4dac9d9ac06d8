#pragma once

#include <vector>

#include "einloom/io/tensor.h"
#include "einloom/models/generator.h"
#include "einloom/nn/transformer/models.h"

namespace einloom::models {

struct T5Config;

/// T5, T5 1.1 or Flan-T5, from a folder in Hugging Face's format: config.json, and the weights in
/// model.safetensors or in the files that model.safetensors.index.json lists.
class T5 {
 public:
  /// Reads config.json, and creates the variables.
  T5(const Mesh& mesh, const io::Path& folder);

  /// Reads the weights. Each rank reads only its own parts.
  void restore(const Runtime& runtime) const;

  /// For the logits and the loss. Layouts split "heads", "d_ff" and "vocab".
  const transformer::Bitransformer& model() const { return model_; }

  /// The answer to each prompt, with its end token if it got that far.
  std::vector<Tokens> generate(const Runtime& runtime, const std::vector<Tokens>& prompts,
                               Index max_new_tokens, const Sampling& sampling = {});

 private:
  io::Path folder_;
  std::shared_ptr<const T5Config> config_;
  transformer::Bitransformer model_;
  std::vector<Tensor> variables_;
  Generator generator_;
};

}  // namespace einloom::models
