#include "einloom/nn/learning_rate_schedules.h"

#include <numbers>

#include "einloom/base/fail.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"

namespace einloom::learning_rate_schedules {
namespace {

// Float32 can't tell steps apart beyond 2^24.
Tensor exact(const Tensor& step) { return cast(step, DType::Float64); }

// `steps` as a part of a span, within [0, 1]. An empty span is always complete.
Tensor part_of_span(const Tensor& steps, Index total_train_steps, double steps_or_fraction) {
  if (total_train_steps < 1) fail("total_train_steps is {}, but must be > 0", total_train_steps);
  if (!(steps_or_fraction >= 0)) {
    fail("steps_or_fraction is {}, but must be >= 0", steps_or_fraction);
  }
  if (steps_or_fraction == 0) return ones_like(steps);
  const double unit = steps_or_fraction <= 1 ? static_cast<double>(total_train_steps) : 1;
  return minimum(maximum(steps / (steps_or_fraction * unit), 0), 1);
}

}  // namespace

Tensor linear_warmup(const Tensor& step, Index total_train_steps, double steps_or_fraction) {
  return to_float(part_of_span(exact(step), total_train_steps, steps_or_fraction));
}

Tensor linear_decay(const Tensor& step, Index total_train_steps, double steps_or_fraction) {
  const Tensor left = total_train_steps - exact(step);
  return to_float(part_of_span(left, total_train_steps, steps_or_fraction));
}

Tensor cosine_decay(const Tensor& step, Index total_train_steps, double final_value) {
  const Tensor angle = std::numbers::pi * part_of_span(exact(step), total_train_steps, 1);
  return to_float(final_value + (1 - final_value) / 2 * (1 + cos(angle)));
}

Tensor truncated_rsqrt(const Tensor& step, Index /*total_train_steps*/, Index warmup_steps) {
  if (warmup_steps < 1) fail("warmup_steps is {}, but must be > 0", warmup_steps);
  return to_float(rsqrt(maximum(exact(step), warmup_steps)));
}

Tensor learning_rate_schedule_noam(const Tensor& step, Index total_train_steps,
                                   const NoamOptions& options) {
  const Tensor since = exact(step) - options.offset;
  const Index total = total_train_steps - options.offset;
  return options.multiplier * truncated_rsqrt(since, total, options.warmup_steps) *
         linear_decay(since, total, options.linear_decay_fraction);
}

}  // namespace einloom::learning_rate_schedules
