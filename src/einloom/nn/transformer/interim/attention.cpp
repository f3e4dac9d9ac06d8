#include "einloom/nn/transformer/interim/attention.h"

#include "einloom/nn/transformer/interim/attention_formula.h"

namespace einloom::interim {

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options) {
  return compose(make_formula(q, k, v, options));
}

}  // namespace einloom::interim
