#include "einloom/nn/losses.h"

#include <algorithm>
#include <limits>

#include "einloom/base/fail.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/indexing.h"
#include "einloom/ops/reductions.h"
#include "einloom/ops/reshape.h"

namespace einloom::layers {
namespace {

void expect_dimensions(std::string_view operation, const Tensor& targets, const Shape& shape) {
  if (!std::ranges::is_permutation(targets.shape(), shape)) {
    fail("{}: the targets {} must have the dimensions {}", operation, to_string(targets),
         to_string(shape));
  }
}

}  // namespace

Tensor softmax_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                         const DimensionRef& vocab_dim, double z_loss) {
  const Dimension& vocab = logits.shape().get_dim_by_name(vocab_dim);
  const bool has_labels = is_integer(targets.dtype()) && !targets.shape().contains(vocab.name);
  expect_dimensions("softmax_cross_entropy_with_logits", targets,
                    has_labels ? logits.shape() - Shape{vocab} : logits.shape());
  const Tensor wide = widen(logits);
  const Tensor log_p = log_softmax(wide, vocab);
  const auto weighted = [&] {
    if (has_labels) {
      const Tensor is_label = one_hot(targets, vocab, {.dtype = DType::Bool});
      return where(broadcast(is_label, log_p.shape()), log_p, 0);
    }
    // A class that is masked out and has no weight adds nothing, where 0 · inf would be NaN.
    const Tensor is_masked = equal(log_p, -std::numeric_limits<double>::infinity());
    return where(logical_and(is_masked, equal(targets, 0)), 0, log_p) * cast(targets, wide.dtype());
  };
  Tensor loss = -reduce_sum(weighted(), {.reduced_dim = vocab});
  return z_loss == 0 ? loss : loss + z_loss * square(reduce_logsumexp(wide, vocab));
}

Tensor sigmoid_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets) {
  expect_dimensions("sigmoid_cross_entropy_with_logits", targets, logits.shape());
  const Tensor wide = widen(logits);
  const Tensor positive = wide > 0;
  const Tensor p = cast(targets, wide.dtype());
  return wide * where(positive, 1 - p, -p) + log1p(exp(where(positive, -wide, wide)));
}

}  // namespace einloom::layers
