#pragma once

#include "einloom/prim/attention.h"
#include "einloom/prim/random_bits.h"
#include "einloom/program/host_backend.h"

namespace einloom {

/// Where an operand's or result's elements lie. All numbers count elements.
struct AttentionArray {
  DType dtype;
  // The offset of each entry of the batch, and of each head.
  Extents batches;
  Extents key_heads;
  Extents softmax_heads;
  Extents value_heads;
  // Strides.
  Index query;
  Index memory;
  Index key;
  Index value;
};

/// A call of prim::Attention, with its batch factors flattened, and each stage's heads too.
struct AttentionCall {
  explicit AttentionCall(const BoundCall& bound);

  /// What dropout multiplies the weight of that draw by.
  [[gnu::always_inline]] static float dropout_factor(std::uint64_t key, Index draw, float rate) {
    return uniform_from_bits<float>(threefry(key, draw)) >= rate ? 1 / (1 - rate) : 0;
  }

  prim::AttentionSpec spec;
  std::vector<AttentionArray> inputs;
  std::vector<AttentionArray> outputs;
  AttentionArray draws;  ///< The dropout's counters.
  Index batches;
  Index sharing = 1;  ///< So many consecutive entries of the batch add into the same result.
  Index key_heads;
  Index softmax_heads;
  Index value_heads;
  Index queries;
  Index keys;
  Index key_size;
  Index value_size;
};

}  // namespace einloom
