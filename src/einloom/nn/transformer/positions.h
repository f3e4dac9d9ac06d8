#pragma once

#include "einloom/ir/tensor.h"

namespace einloom::transformer {

/// The distance from which on all relative positions share a bucket.
inline constexpr Index kMaxRelativeDistance = 128;

/// The int32 bucket of each key's position minus the query's: one each for near ones, and
/// logarithmically wider ones beyond. Unless `bidirectional`, all later keys fall into bucket 0.
Tensor relative_position_bucket(const Tensor& relative_position, bool bidirectional = true,
                                Index num_buckets = 32, Index max_distance = kMaxRelativeDistance);

/// Turns entries c and c + n/2 of `dim`, of even size n, by the angle position · base^(-2c/n).
Tensor rotary_embedding(const Tensor& x, const Tensor& position, const DimensionRef& dim,
                        double base = 10000);

}  // namespace einloom::transformer
