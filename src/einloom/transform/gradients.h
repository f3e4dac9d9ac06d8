#pragma once

#include <optional>
#include <vector>

#include "einloom/ir/tensor.h"

namespace einloom {

/// The gradient of the sum of `ys`, each weighted by its entry of `grad_ys` or else by ones, with
/// respect to each of `xs`. It has the shape and type of its x, and is absent where no y depends on
/// x. The results are ordinary tensors, so they can be differentiated again.
std::vector<std::optional<Tensor>> gradients(
    const std::vector<Tensor>& ys, const std::vector<Tensor>& xs,
    const std::vector<std::optional<Tensor>>& grad_ys = {});

}  // namespace einloom
