#pragma once

#include <optional>

#include "einloom/backend/cuda/plan/kernel_calls.h"
#include "einloom/backend/cuda/plan/kernel_writer.h"
#include "einloom/prim/attention.h"

namespace einloom::cuda {

/// A call of prim::Attention in which every loop has one role. A factor with several is repeated.
struct PlacedAttention {
  using Pass = prim::AttentionSpec::Pass;
  explicit PlacedAttention(const PlacedCall& placed);

  const prim::AttentionSpec& spec;
  Extents extents;
  Loops batch;
  Loops key_heads;
  Loops softmax_heads;
  Loops value_heads;
  int query;
  int memory;
  int key;
  int value;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  Extents draw_strides;
  Index first_draw = 0;

  /// Whether each query is known to see just the keys up to its own place.
  bool is_causal = false;
  /// Where a forward pass leaves, or a backward pass finds, `saved_bytes` of results.
  std::optional<Place> saved;

  DType dtype() const { return inputs[0].dtype; }
  bool mixes() const { return spec.logits_mixing || spec.weights_mixing; }

  /// The result, and the logarithm of each softmax's divisor.
  Index saved_bytes() const;
  Operand saved_result(Place start) const;
  Operand saved_log_sums(Place start) const;

  /// Declares what both kinds of kernel ask of a `Call`: sizes, scale, bands and dropout. `point`
  /// has the groups of loops that the dropout is a function of.
  void write_rules(KernelWriter& writer, const std::vector<Loops>& point) const;
  /// Declares an operand as a member function.
  void write_operand(KernelWriter& writer, std::string_view name, const Operand& operand,
                     const std::vector<Loops>& groups) const;
};

/// Whether the logits can stay on the chip, which also means that passes can share saved results.
bool suits_tiles(const PlacedAttention& attention, const Target& target);
void plan_tiled_attention(Recipe& recipe, const PlacedAttention& attention);
/// Products on either side of one kernel. It stores the logits, and takes any call.
void plan_stored_attention(Recipe& recipe, const PlacedAttention& attention);

}  // namespace einloom::cuda
