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

/// The part that holds no tensor, so that a primitive may keep it.
struct AttentionForm {
  std::optional<Dimension> length;
  Dimension memory_length;
  Dimension key;
  double scale = 1;
  double dropout_rate = 0;
  Shape dropout_shape;  ///< There is one draw for each of its elements, numbered in C order.

  Shape products;  ///< Before the first mixing.
  Shape logits;    ///< Between the two.
  Shape weights;   ///< After the second.
  Shape result;
};

struct AttentionFormula : AttentionForm {
  AttentionFormula(AttentionForm form, Tensor q, Tensor k, Tensor v)
      : AttentionForm(std::move(form)), q(std::move(q)), k(std::move(k)), v(std::move(v)) {}

  Tensor q;
  Tensor k;
  Tensor v;
  std::optional<Tensor> bias;
  std::vector<AttentionBand> bands;
  std::vector<Tensor> logits_mixing;
  std::vector<Tensor> weights_mixing;
  std::optional<Tensor> dropout_key;
};

/// Throws for arguments that don't fit together. It draws the dropout's key.
AttentionFormula make_formula(const Tensor& q, const Tensor& k, const Tensor& v,
                              const AttentionOptions& options);

/// It stores every logit, but has gradients of any order, on every back end.
Tensor compose(const AttentionFormula& formula);

}  // namespace einloom::layers
