#pragma once

// A call of `attention` once it is checked, and its value as a composition of graph operations.

#include "einloom/nn/attention.h"

namespace einloom::layers {

/// A query sees a key only if low <= memory - query <= high. Every mask is one of these.
struct AttentionBand {
  Tensor query;   ///< int32, without the memory's length.
  Tensor memory;  ///< int32, without the queries' length.
  Index low;
  Index high;
};

struct AttentionFormula {
  Tensor q;
  Tensor k;
  Tensor v;
  std::optional<Dimension> length;
  Dimension memory_length;
  Dimension key;
  double scale = 1;
  std::optional<Tensor> bias;
  std::vector<AttentionBand> bands;
  std::vector<Tensor> logits_mixing;
  std::vector<Tensor> weights_mixing;
  double dropout_rate = 0;
  std::optional<Tensor> dropout_key;
  Shape dropout_shape;  ///< There is one draw for each of its elements, numbered in C order.

  Shape products;  ///< Before the first mixing.
  Shape logits;    ///< Between the two.
  Shape weights;   ///< After the second.
  Shape result;
};

/// Throws for arguments that don't fit together. It draws the dropout's key.
AttentionFormula make_formula(const Tensor& q, const Tensor& k, const Tensor& v,
                              const AttentionOptions& options);

/// Whether each of the dropout's draws keeps its weights.
Tensor dropout_keeps(const AttentionFormula& formula, const Tensor& key);

/// It stores every logit, but has gradients of any order, on every back end.
Tensor compose(const AttentionFormula& formula);

}  // namespace einloom::layers
