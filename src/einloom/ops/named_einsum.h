#pragma once

#include <optional>
#include <vector>

#include "einloom/ir/tensor.h"
#include "einloom/ops/einsum/order.h"

namespace einloom {

/// Multiplies the tensors, matching dimensions by name, and sums over those that `output_shape`
/// lacks, or else over `reduced_dims`. With neither, it sums over the dimensions that occur more
/// than once. The result has NumPy's promotion of all the types.
Tensor einsum(const std::vector<Tensor>& xs, const std::optional<DimensionRefs>& output_shape = {},
              const std::optional<DimensionRefs>& reduced_dims = {});

inline Tensor matmul(const Tensor& a, const Tensor& b,
                     const std::optional<DimensionRefs>& output_shape = {},
                     const std::optional<DimensionRefs>& reduced_dims = {}) {
  return einsum({a, b}, output_shape, reduced_dims);
}

/// The product of `xs` summed to `shape`, in the cheapest order found, and rounded once to `dtype`.
Tensor contract_network(const std::vector<Tensor>& xs, const Shape& shape, DType dtype,
                        const OrderOptions& order = {});

}  // namespace einloom
