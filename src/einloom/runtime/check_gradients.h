#pragma once

#include <optional>

#include "einloom/runtime/runtime.h"

namespace einloom {

struct GradientCheckOptions {
  Feeds feeds;
  /// Both by default as suits the narrowest type: 1e-6 and 1e-5 for float64, else 3e-3 and 1e-2.
  std::optional<double> step;
  std::optional<double> tolerance;
};

/// Compares the gradients of `ys` with central differences along random directions of each of `xs`,
/// at the values that `runtime` gives them. Returns the largest relative error, and throws
/// ValueError, naming the tensor, if one is over the tolerance.
double check_gradients(const Runtime& runtime, const std::vector<Tensor>& ys,
                       const std::vector<Tensor>& xs, const GradientCheckOptions& options = {});

}  // namespace einloom
