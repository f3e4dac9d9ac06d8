#pragma once

// Norms compute in float32 or wider, keep their variables in that type, and return the input's.

#include <optional>
#include <string>
#include <vector>

#include "einloom/ops/variables.h"

namespace einloom::layers {

struct NormOptions {
  double epsilon = 1e-6;
  /// The variables' scope: by default "rms_norm" or "layer_prepostprocess".
  std::optional<std::string> name;
};

/// x / sqrt(mean(x²) + epsilon) · scale, with the mean taken along `dim`.
Tensor rms_norm(const Tensor& x, const DimensionRef& dim, const NormOptions& options = {});

/// (x - mean) / sqrt(variance + epsilon) · scale + bias, along `dim`.
Tensor layer_norm(const Tensor& x, const DimensionRef& dim, const NormOptions& options = {});

struct BatchNormOptions {
  double epsilon = 1e-9;
  /// The axes that are averaged over, as a Python slice gives them.
  int dims_idx_start = 0;
  int dims_idx_end = -1;
  /// Whether the scale starts at 0 instead of 1.
  bool init_zero = false;
  /// The variables' scope: by default "batch_norm", "batch_norm_1", …
  std::optional<std::string> name;
};

struct BatchNormResult {
  Tensor y;
  std::vector<Update> updates;  ///< Of the moving averages, while training.
};

/// Normalizes by the batch's statistics while training, and otherwise by their moving averages.
BatchNormResult batch_norm(const Tensor& x, bool is_training, double momentum,
                           const BatchNormOptions& options = {});

}  // namespace einloom::layers
