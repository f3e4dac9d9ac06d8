#pragma once

// Checks of the settings of layers, models and optimizers. Each throws ValueError, naming the
// setting, or else returns its value.

#include <string_view>
#include <vector>

#include "einloom/base/extents.h"

namespace einloom {

Index expect_positive(std::string_view setting, Index value);
/// From 1 to 10,000: far above real models, so that a slip of the finger fails at once.
Index expect_layer_count(std::string_view setting, Index value);
/// From 0 up to, but without, 1.
double expect_rate(std::string_view setting, double value);
/// Returns the place of `value` among `choices`.
int expect_choice(std::string_view setting, std::string_view value,
                  const std::vector<std::string_view>& choices);

}  // namespace einloom
