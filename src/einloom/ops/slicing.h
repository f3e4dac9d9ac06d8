#pragma once

#include <string>
#include <utility>
#include <vector>

#include "einloom/base/scalar.h"
#include "einloom/ir/tensor.h"

namespace einloom {

/// `size` entries of a dimension, from `begin` on.
Tensor slice(const Tensor& x, Index begin, Index size, const DimensionRef& slice_dim_name);

/// Adds entries of `value` before and after those of a dimension.
Tensor pad(const Tensor& x, std::pair<Index, Index> paddings, const DimensionRef& dim_name,
           Scalar value = 0);

/// Joins tensors that differ only in the size of one dimension.
Tensor concat(const std::vector<Tensor>& xs, const std::string& concat_dim_name);

/// y[…, p, w, …] = x[…, p · stride + w · dilation, …], for every window that fits. The dimension
/// keeps its name, and `window_dim` follows it.
Tensor sliding_window(const Tensor& x, const DimensionRef& dim, const Dimension& window_dim,
                      Index stride = 1, Index dilation = 1);

}  // namespace einloom
