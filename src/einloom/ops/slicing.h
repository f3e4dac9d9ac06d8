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

/// Cuts a dimension into parts of these sizes, or into `count` equal ones.
std::vector<Tensor> split(const Tensor& x, const DimensionRef& split_dim, const Extents& sizes);
std::vector<Tensor> split(const Tensor& x, const DimensionRef& split_dim, Index count);

/// Joins tensors that have the same dimensions along a new one. A negative `axis` counts from the
/// end of the result.
Tensor stack(const std::vector<Tensor>& xs, const std::string& dim_name, int axis = 0);
/// Each entry of a dimension, as a tensor without it.
std::vector<Tensor> unstack(const Tensor& x, const DimensionRef& dim);
/// The first of those.
Tensor reduce_first(const Tensor& tensor, const DimensionRef& reduced_dim);

/// y[…, p, w, …] = x[…, p · stride + w · dilation, …], for every window that fits. The dimension
/// keeps its name, and `window_dim` follows it.
Tensor sliding_window(const Tensor& x, const DimensionRef& dim, const Dimension& window_dim,
                      Index stride = 1, Index dilation = 1);

}  // namespace einloom
