#pragma once

#include "einloom/nn/transformer/feed_forward.h"

namespace einloom::transformer {

struct MoEOptions {
  Index num_experts = 16;
  /// The weight of the loss that evens out the experts' loads.
  double loss_coef = 1e-2;
  Index hidden_size = 4096;
  /// About this many consecutive tokens compete for the experts' room.
  Index group_size = 1024;
  /// An expert has room for this multiple of an even share of a group's tokens.
  double capacity_factor_train = 1.25;
  double capacity_factor_eval = 2;
  /// When a token goes to its second expert: "all", "none", "threshold" (if that expert's share is
  /// above the threshold) or "random" (with the probability share / threshold).
  std::string second_policy_train = "random";
  std::string second_policy_eval = "random";
  double second_threshold_train = 0.2;
  double second_threshold_eval = 0.2;
  double dropout_rate = 0;
  std::vector<std::string> activation{"relu"};
  /// "top_2", or "switch" for one expert per token.
  std::string moe_gating = "top_2";
  Index min_expert_capacity = 4;
  /// "argmax", or "input_jitter", which in training multiplies the router's input by noise.
  std::string switch_policy_train = "input_jitter";
  std::string switch_policy_eval = "input_jitter";
  double switch_jitter = 1e-2;
};

/// A mixture of DenseReluDense experts, which layouts split along "experts".
///
/// Tokens claim room in their order, so none is dropped for a later one, and padding claims none.
/// While decoding there is room for all.
class MoE1D final : public TransformerLayer {
 public:
  explicit MoE1D(MoEOptions options = {});
  Tensor call(Context& context, const Tensor& x) const override;
  std::string name() const override { return "MoE1D"; }

 private:
  MoEOptions options_;
  DenseReluDense experts_;
};

}  // namespace einloom::transformer
