#pragma once

#include "einloom/ir/tensor.h"

namespace einloom::layers {

/// The loss of each position, in float32 or wider. `targets` holds either integer labels, of which
/// those out of range cost nothing, or a distribution over `vocab_dim`. `z_loss` adds that multiple
/// of log(Σ exp(logits))². A split vocabulary is never gathered.
Tensor softmax_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                         const DimensionRef& vocab_dim, double z_loss = 0);

/// The loss of each element, whose target is the probability of "true".
Tensor sigmoid_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets);

}  // namespace einloom::layers
