#pragma once

// Float32 factors of a learning rate, as functions of a step such as the global one. Multiply them
// to combine them. A `steps_or_fraction` of at most 1 is a fraction of `total_train_steps`.

#include "einloom/ir/tensor.h"

namespace einloom::learning_rate_schedules {

/// Rises from 0 to 1 over the first steps.
Tensor linear_warmup(const Tensor& step, Index total_train_steps, double steps_or_fraction = 10000);

/// Falls from 1 to 0 over the last steps, and stays there.
Tensor linear_decay(const Tensor& step, Index total_train_steps, double steps_or_fraction = 0.1);

/// Falls from 1 to `final_value` along half a cosine over all the steps, and stays there.
Tensor cosine_decay(const Tensor& step, Index total_train_steps, double final_value = 0);

/// 1 / sqrt(max(step, warmup_steps)).
Tensor truncated_rsqrt(const Tensor& step, Index total_train_steps, Index warmup_steps = 10000);

struct NoamOptions {
  Index warmup_steps = 10000;
  double linear_decay_fraction = 0.1;
  double multiplier = 1;
  /// The step at which the schedule starts.
  Index offset = 0;
};

/// truncated_rsqrt times linear_decay: T5's schedule for Adafactor.
Tensor learning_rate_schedule_noam(const Tensor& step, Index total_train_steps,
                                   const NoamOptions& options = {});

}  // namespace einloom::learning_rate_schedules
