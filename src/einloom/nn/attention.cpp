#include "einloom/nn/attention.h"

#include "einloom/nn/attention_formula.h"

namespace einloom::layers {

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options) {
  return compose(make_formula(q, k, v, options));
}

}  // namespace einloom::layers
