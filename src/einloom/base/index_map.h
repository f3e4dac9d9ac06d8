#pragma once

#include <optional>
#include <vector>

#include "einloom/base/box.h"
#include "einloom/base/terms.h"

namespace einloom {

/// offset + Σ coefficient · (the coordinate of a loop).
struct IndexExpr {
  Terms terms;
  Index offset = 0;

  static IndexExpr of(int loop) { return {{{loop}}}; }
  bool operator==(const IndexExpr&) const = default;
};

/// From the coordinates of a nest of loops to those of an array: one expression per axis.
using IndexMap = std::vector<IndexExpr>;

IndexMap identity_map(int rank);

/// `outer` of `inner`. The terms come out in order of loop, so equal maps compare equal.
IndexExpr compose(const IndexExpr& outer, const IndexMap& inner);
IndexMap compose(const IndexMap& outer, const IndexMap& inner);

/// The smallest interval or box that holds the image of `box`.
Interval image(const IndexExpr& expr, const Box& box);
Box image(const IndexMap& map, const Box& box);

/// The coefficient of each of `loop_count` loops.
Extents coefficients(const IndexExpr& expr, int loop_count);

/// The loops to hold fixed so that no two points of `extents` have one image.
std::vector<int> colliding_loops(const IndexExpr& expr, const Extents& extents);

/// The inverse of a map that only permutes `extents` into `sizes`; axes of size 1 may come and go.
std::optional<IndexMap> invert_permutation(const IndexMap& map, const Extents& extents,
                                           const Extents& sizes);

}  // namespace einloom
