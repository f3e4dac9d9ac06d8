#pragma once

#include <optional>
#include <vector>

#include "einloom/ir/tensor.h"

namespace einloom::layers {

/// Bounds, both included, on a key's position minus the query's.
struct AttentionWindow {
  Index min_relative_position;
  Index max_relative_position;
};

/// One of talking heads' linear maps across heads. Without matrices there is none.
struct HeadMixing {
  /// They are added up. Each has `summed_dims`, the new head dimensions, and any others that it
  /// varies along: shared heads, or the batch and a length for a dynamic projection.
  std::vector<Tensor> matrices;
  DimensionRefs summed_dims;
};

struct AttentionOptions {
  /// The queries' length. They may lack it, as a decoder's single query does.
  DimensionRef length_dim = "length";
  /// The length of the keys and values.
  DimensionRef memory_length_dim = "memory_length";
  /// What queries and keys are multiplied along: by default the last dimension of the keys.
  std::optional<DimensionRef> key_dim;
  /// Multiplies the products of queries and keys.
  double scale = 1;
  /// Added to the logits after their mixing. It broadcasts by name.
  std::optional<Tensor> bias;

  /// Query i sees key j only if j <= i + query_offset.
  bool causal = false;
  /// The index in the memory of the first query: integers without the memory's length. Default 0.
  std::optional<Tensor> query_offset;
  /// Integers, both or neither. A query sees only the keys that have its id.
  std::optional<Tensor> query_sequence_id;
  std::optional<Tensor> memory_sequence_id;
  /// A query sees only the keys inside it.
  std::optional<AttentionWindow> window;
  /// The integers that the window compares: by default i + query_offset, and j.
  std::optional<Tensor> query_position;
  std::optional<Tensor> memory_position;

  /// The share of the weights, after their mixing, that is dropped.
  double dropout_rate = 0;
  /// Dimensions of the weights along which one draw is shared.
  DimensionRefs dropout_broadcast_dims;

  HeadMixing logits_mixing;
  HeadMixing weights_mixing;

  /// Whether to use the kernel that stores no length × length tensor, where it applies. It doesn't
  /// in float64, for fewer than 8 queries, or for dynamic projections.
  bool fused = true;
};

/// softmax(scale · q·k + bias) · v over the keys that each query sees; zeros if it sees none.
///
/// All other dimensions are matched by name and broadcast, so keys and values may lack some of the
/// queries' heads. The result has the dimensions that are left of the queries, then new heads, then
/// those that only the values have. Half types are computed in float32. Ids and positions are
/// compared as int32.
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options = {});

}  // namespace einloom::layers
