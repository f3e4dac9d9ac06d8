#pragma once

// Internal: what all attention layers share.

#include "einloom/nn/attention.h"
#include "einloom/nn/transformer/attention_layers.h"

namespace einloom::transformer {

/// Throws ValueError for an unknown type or too few buckets.
void expect_valid(const RelativeAttention& relative);

/// What a layer attends to: its own input, or the encoder's output.
class Memory {
 public:
  Memory(Context& context, const Tensor& x, bool is_encoder);

  /// What keys and values are computed from, and its positions.
  const Tensor& source() const { return source_; }
  Tensor source_position() const;
  /// A function of the source, along "memory_length" and at every position so far.
  Tensor keep(const Tensor& projected) const;

  /// The dimensions, masks and dropout.
  layers::AttentionOptions options(const Dimension& key_dim, double dropout_rate) const;

  struct Heads {
    Shape queries;
    Shape logits;  ///< Those at the softmax.
    Shape stored;  ///< How variables name the latter.
  };
  /// The term of the logits that depends on distances, if there is one.
  std::optional<Tensor> bias(const RelativeAttention& relative, const Tensor& q,
                             const Dimension& key_dim, const Heads& heads) const;

 private:
  Tensor buckets(Index count) const;

  Context& context_;
  bool is_encoder_;
  Tensor source_;
};

}  // namespace einloom::transformer
