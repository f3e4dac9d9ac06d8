#include "einloom/nn/losses.h"

#include <algorithm>
#include <limits>

#include "einloom/base/fail.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/exponentials.h"
#include "einloom/ops/indexing.h"
#include "einloom/ops/reductions.h"
#include "einloom/ops/reshape.h"
#include "einloom/prim/alias.h"

namespace einloom::layers {
namespace {

void expect_dimensions(std::string_view operation, const Tensor& targets, const Shape& shape) {
  if (!std::ranges::is_permutation(targets.shape(), shape)) {
    fail("{}: the targets {} must have the dimensions {}", operation, to_string(targets),
         to_string(shape));
  }
}

// Its gradient needs only the logits and a few numbers for each position, where the chain rule
// would store four more tensors of the logits' size.
Tensor cross_entropy_of_labels(const Tensor& logits, const Tensor& labels, const Dimension& vocab,
                               double z_loss) {
  const Exponentials row = exponentials("softmax_cross_entropy_with_logits", logits, vocab);
  const Tensor log_sum = log(row.sum);
  const Tensor wide_labels = cast(labels, DType::Int64);
  const Tensor counts = logical_and(wide_labels >= 0, wide_labels < vocab.size);
  Tensor loss = where(counts, log_sum - (widen(gather(logits, labels, vocab)) - row.peak), 0);
  if (z_loss != 0) loss = loss + z_loss * square(log_sum + row.peak);

  const auto rule = [vocab, z_loss](const Backward& backward) -> std::vector<Gradient> {
    const auto [x, label, is_counted, peak, log_divisor] =
        std::tie(backward.operands[1], backward.operands[2], backward.operands[3],
                 backward.operands[4], backward.operands[5]);
    const Tensor counted = where(is_counted, backward.upstream(), 0);
    const Tensor weight =
        z_loss == 0 ? counted : counted + 2 * z_loss * (log_divisor + peak) * backward.upstream();
    const Tensor share = exp(widen(x) - peak - log_divisor) * weight;
    const Tensor is_label = broadcast(one_hot(label, vocab, {.dtype = DType::Bool}), x.shape());
    return {{}, where(is_label, share - counted, share), {}, {}, {}, {}};
  };
  return prim::alias({loss}, {logits, labels, counts, row.peak, log_sum}, rule)[0];
}

}  // namespace

Tensor softmax_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                         const DimensionRef& vocab_dim, double z_loss) {
  const Dimension& vocab = logits.shape().get_dim_by_name(vocab_dim);
  const bool has_labels = is_integer(targets.dtype()) && !targets.shape().contains(vocab.name);
  expect_dimensions("softmax_cross_entropy_with_logits", targets,
                    has_labels ? logits.shape() - Shape{vocab} : logits.shape());
  if (has_labels) return cross_entropy_of_labels(logits, targets, vocab, z_loss);
  const Tensor wide = widen(logits);
  const Tensor log_p = log_softmax(wide, vocab);
  // A class that is masked out and has no weight adds nothing, where 0 · inf would be NaN.
  const Tensor is_masked = equal(log_p, -std::numeric_limits<double>::infinity());
  const Tensor weighted =
      where(logical_and(is_masked, equal(targets, 0)), 0, log_p) * cast(targets, wide.dtype());
  Tensor loss = -reduce_sum(weighted, {.reduced_dim = vocab});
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
