#pragma once

// A self-attention layer takes its keys and values from its input, and its encoder-decoder form
// from the encoder's output. A query sees no padding and no other packed sequence.

#include "einloom/nn/transformer/context.h"

namespace einloom::transformer {

/// What depends on the distance between a query and a key.
struct RelativeAttention {
  /// "bias": a number for each head and bucket. "bias_shared": one such table for a whole stack.
  /// "contextual": a vector for each bucket, which the query is multiplied by.
  std::optional<std::string> type;
  Index num_buckets = 32;
};

struct SelfAttentionOptions {
  Index num_heads = 8;
  /// The heads of the keys and values, each for a group of consecutive query heads; 0 for as many.
  Index num_memory_heads = 0;
  Index key_value_size = 128;
  /// Whether the values are the keys.
  bool shared_kv = false;
  double dropout_rate = 0;
  RelativeAttention relative;
  /// Whether the queries' first weights are smaller, instead of a factor 1 / sqrt(key_value_size).
  bool fold_scaling_into_initializer = true;
  /// Turns rotary positions on: see rotary_embedding.
  std::optional<double> rotary_base;
};

/// Multi-head attention. Layouts split the dimension "heads".
class SelfAttention : public TransformerLayer {
 public:
  explicit SelfAttention(const SelfAttentionOptions& options = {})
      : SelfAttention(options, false, {}) {}
  Tensor call(Context& context, const Tensor& x) const final;
  std::string name() const override { return "SelfAttention"; }

 protected:
  SelfAttention(SelfAttentionOptions options, bool reads_encoder, std::optional<Index> radius);

 private:
  SelfAttentionOptions options_;
  bool reads_encoder_;
  std::optional<Index> radius_;
};

class EncDecAttention final : public SelfAttention {
 public:
  explicit EncDecAttention(const SelfAttentionOptions& options = {})
      : SelfAttention(options, true, {}) {}
  std::string name() const override { return "EncDecAttention"; }
};

/// Sees `radius` - 1 positions back and, unless the model is autoregressive, `radius` ahead.
class LocalSelfAttention final : public SelfAttention {
 public:
  explicit LocalSelfAttention(Index radius = 128, const SelfAttentionOptions& options = {})
      : SelfAttention(options, false, expect_positive("radius", radius)) {}
  std::string name() const override { return "LocalSelfAttention"; }
};

struct TalkingHeadsOptions {
  /// A dimension that two neighbours in this list share is not mixed.
  Shape key_heads_dims = "heads:12";
  Shape softmax_heads_dims = "heads:12";
  Shape value_heads_dims = "heads:12";
  Index key_size = 64;
  Index value_size = 64;
  double dropout_rate = 0;
  RelativeAttention relative;
  /// Terms of the mixing of the logits or the weights that the query's or the key's input gives:
  /// any of "x2l", "m2l", "x2w" and "m2w".
  std::vector<std::string> dynamic_projections;
  double dynamic_projections_init_scale = 1e-2;
};

/// Attention with a linear map across the heads before the softmax, and another after it.
class TalkingHeadsSelfAttention : public TransformerLayer {
 public:
  explicit TalkingHeadsSelfAttention(const TalkingHeadsOptions& options = {})
      : TalkingHeadsSelfAttention(options, false) {}
  Tensor call(Context& context, const Tensor& x) const final;
  std::string name() const override { return "TalkingHeadsSelfAttention"; }

 protected:
  TalkingHeadsSelfAttention(TalkingHeadsOptions options, bool reads_encoder);

 private:
  TalkingHeadsOptions options_;
  bool reads_encoder_;
};

class TalkingHeadsEncDecAttention final : public TalkingHeadsSelfAttention {
 public:
  explicit TalkingHeadsEncDecAttention(const TalkingHeadsOptions& options = {})
      : TalkingHeadsSelfAttention(options, true) {}
  std::string name() const override { return "TalkingHeadsEncDecAttention"; }
};

struct GeneralBilinearOptions {
  Shape heads_dims = "heads:12";
  double dropout_rate = 0;
  RelativeAttention relative;
};

/// Attention whose keys and values are the inputs themselves.
class GeneralBilinearSelfAttention : public TransformerLayer {
 public:
  explicit GeneralBilinearSelfAttention(const GeneralBilinearOptions& options = {})
      : GeneralBilinearSelfAttention(options, false) {}
  Tensor call(Context& context, const Tensor& x) const final;
  std::string name() const override { return "GeneralBilinearSelfAttention"; }

 protected:
  GeneralBilinearSelfAttention(GeneralBilinearOptions options, bool reads_encoder);

 private:
  GeneralBilinearOptions options_;
  bool reads_encoder_;
};

class GeneralBilinearEncDecAttention final : public GeneralBilinearSelfAttention {
 public:
  explicit GeneralBilinearEncDecAttention(const GeneralBilinearOptions& options = {})
      : GeneralBilinearSelfAttention(options, true) {}
  std::string name() const override { return "GeneralBilinearEncDecAttention"; }
};

}  // namespace einloom::transformer
