#pragma once

// NaN counts as the most extreme value, as it does in reduce_max and reduce_min. Of equal elements
// the earlier comes first. Where the dimension is split, each processor sends only its best.

#include <utility>

#include "einloom/ir/tensor.h"

namespace einloom {

/// The largest elements, from the largest down, and their int32 positions. Both have the other
/// dimensions of `x`, and then `k_dim`.
std::pair<Tensor, Tensor> top_k(const Tensor& x, const DimensionRef& reduced_dim,
                                const Dimension& k_dim);

/// `n` counts from 0.
Tensor nth_largest_element(const Tensor& x, Index n, const DimensionRef& reduced_dim);
Tensor nth_smallest_element(const Tensor& x, Index n, const DimensionRef& reduced_dim);

}  // namespace einloom
