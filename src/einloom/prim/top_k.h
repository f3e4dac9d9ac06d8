#pragma once

#include "einloom/ir/primitive.h"

namespace einloom::prim {

// Both stages take float32, float64, int32 or int64, and list their results along factor 2 from the
// largest down. NaN is the largest of all, and of equal elements the earlier comes first. Positions
// are global and int32; a negative one marks a place that a short part has left empty.

/// The values and the positions of the largest elements in this processor's part of factor 0.
class TopK final : public Primitive {
 public:
  TopK(Index length, bool last_only) : length(length), last_only(last_only) {}
  std::string_view name() const override { return "top_k"; }

  const Index length;  ///< Of all the parts together.
  /// Only the last of the merged positions is read, so a part that is the whole may skip the rest.
  const bool last_only;
};

/// The positions of the largest of TopK's results: factor 0 runs over the parts, and factor 1 over
/// the results of each.
class MergeTopK final : public Primitive {
 public:
  std::string_view name() const override { return "merge_top_k"; }
};

/// The positions of the largest elements along `dim`. It has x's other dimensions, then `k_dim`.
Tensor top_positions(const Tensor& x, const Dimension& dim, const Dimension& k_dim, bool last_only);

}  // namespace einloom::prim
