#pragma once

// Tokens are integers [batch…, length], and 0 is padding.

#include "einloom/nn/transformer/decoding.h"
#include "einloom/nn/transformer/stacks.h"

namespace einloom::transformer {

struct UnitransformerOptions {
  Index d_model = 1024;
  Index input_vocab_size = 0;
  /// Without one the model is an encoder, which gives its stack's output instead of logits.
  std::optional<Index> output_vocab_size;
  bool autoregressive = true;
  /// The rows of the positional embedding.
  Index max_length = 0;
  bool shared_embedding_and_softmax_weights = false;
  double label_smoothing = 0;
  double z_loss = 1e-4;
  /// The variables' scope.
  std::string name = "transformer";
  /// The dimension "vocab" is rounded up to a multiple of it.
  Index vocab_divisor = 128;
  bool positional_embedding = true;
};

/// How a row holds several sequences, or padding: see Context.
struct Packing {
  std::optional<Tensor> sequence_id;
  std::optional<Tensor> position;
};

struct CallOptions {
  Mode mode = Mode::Train;
  VariableDType variable_dtype;
  /// The loss is divided by it, so that the losses of that many parts of a batch add up.
  Index num_microbatches = 1;
};

struct ModelOutput {
  Tensor logits;
  std::optional<Tensor> loss;
};

/// The inputs from which an autoregressive model predicts `targets`: each position has the token
/// before it, without its sign, or 0 at the start of a sequence.
Tensor autoregressive_inputs(const Tensor& targets, const std::optional<Tensor>& sequence_id = {});

/// Embeddings, a stack, and logits.
class Unitransformer {
 public:
  Unitransformer(std::shared_ptr<const LayerStack> layer_stack, UnitransformerOptions options);

  /// All positions at once. The loss is the sum over the targets above 0, divided by the number of
  /// all positions, plus the layers' own losses.
  ModelOutput call_simple(const Tensor& inputs, const std::optional<Tensor>& targets,
                          bool compute_loss, const CallOptions& options = {},
                          const Packing& packing = {}) const;

  /// Continues each prompt after its last token that isn't 0. By default the result is as long as
  /// the padded prompts.
  Tensor decode(const Tensor& prompts, const DecodeOptions& options = {}) const;

  const LayerStack& layer_stack() const { return *layer_stack_; }
  const UnitransformerOptions& options() const { return options_; }
  Dimension model_dim() const { return {"d_model", options_.d_model}; }
  Dimension input_vocab_dim() const;
  /// Throws ValueError for an encoder.
  Dimension output_vocab_dim() const;

 private:
  friend class Bitransformer;

  Context context_for(const Tensor& tokens, const CallOptions& options,
                      const Packing& packing) const;
  Tensor embedding_table(const Context& context) const;
  Tensor position_table(const Context& context) const;
  Tensor call(Context& context, const Tensor& inputs) const;
  Tensor loss(const Context& context, const Tensor& logits, const std::optional<Tensor>& targets,
              Index num_microbatches) const;
  /// Without prompts, the context's length is that of the result.
  Tensor continue_from(const Context& context, const std::optional<Tensor>& prompts,
                       const DecodeOptions& options) const;

  std::shared_ptr<const LayerStack> layer_stack_;
  UnitransformerOptions options_;
};

/// An encoder, which may be a funnel, and a decoder that attends to it.
class Bitransformer {
 public:
  /// With `shared_embedding`, both sides use the tables under "shared/".
  Bitransformer(Unitransformer encoder, Unitransformer decoder, bool shared_embedding = true);

  /// By default, each side's sequence_id is 0 on its padding and 1 elsewhere.
  ModelOutput call_simple(const Tensor& inputs, const Tensor& targets, bool compute_loss,
                          const CallOptions& options = {}, const Packing& encoder_packing = {},
                          const Packing& decoder_packing = {}) const;

  /// By default the result has room for 1.5 times the inputs' length and 10 more tokens, or for as
  /// many as the decoder has positions.
  Tensor decode(const Tensor& inputs, const DecodeOptions& options = {}) const;

  const Unitransformer& encoder() const { return encoder_; }
  const Unitransformer& decoder() const { return decoder_; }

 private:
  /// Runs the encoder, and gives the decoder's context its results.
  void encode(const Tensor& inputs, const CallOptions& options, Packing packing,
              Context& decoding) const;

  Unitransformer encoder_;
  Unitransformer decoder_;
  bool shared_embedding_;
};

}  // namespace einloom::transformer
