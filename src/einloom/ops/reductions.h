#pragma once

#include <optional>
#include <utility>

#include "einloom/prim/map.h"

namespace einloom {

/// What to keep, or what to reduce. With neither, everything is reduced.
struct ReduceOptions {
  std::optional<DimensionRefs> output_shape;
  std::optional<DimensionRefs> reduced_dim;

  /// The shape that is left of `shape`.
  Shape result_shape(std::string_view operation, const Shape& shape) const;
};

/// Counts bools, as int32.
Tensor reduce_sum(const Tensor& x, const ReduceOptions& options = {});
/// Gives float32 for integers and bools.
Tensor reduce_mean(const Tensor& x, const ReduceOptions& options = {});
/// Tied elements share the gradient.
Tensor reduce_max(const Tensor& x, const ReduceOptions& options = {});
Tensor reduce_min(const Tensor& x, const ReduceOptions& options = {});
Tensor reduce_all(const Tensor& x, const ReduceOptions& options = {});
Tensor reduce_any(const Tensor& x, const ReduceOptions& options = {});

/// The int32 position of the first largest element; NaN is the largest of all.
Tensor argmax(const Tensor& x, const DimensionRef& reduced_dim);
/// The largest element and its position.
std::pair<Tensor, Tensor> top_1(const Tensor& x, const DimensionRef& reduced_dim);

// `extra_logit` takes part in the sum as one more element, and has no gradient.

Tensor reduce_logsumexp(const Tensor& x, const DimensionRefs& reduced_dim,
                        const std::optional<Operand>& extra_logit = {});
Tensor log_softmax(const Tensor& x, const DimensionRefs& reduced_dim,
                   const std::optional<Operand>& extra_logit = {});
/// A row that is all -inf, as a full mask leaves it, gives zeros.
Tensor softmax(const Tensor& x, const DimensionRefs& reduced_dim,
               const std::optional<Operand>& extra_logit = {});

}  // namespace einloom
