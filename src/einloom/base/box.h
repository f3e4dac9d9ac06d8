#pragma once

#include <compare>
#include <vector>

#include "einloom/base/extents.h"

namespace einloom {

/// The indices from `begin` up to, but without, `end`.
struct Interval {
  Index begin = 0;
  Index end = 0;

  Index size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool contains(Interval other) const {
    return other.empty() || (begin <= other.begin && other.end <= end);
  }
  auto operator<=>(const Interval&) const = default;
};

/// One interval per axis.
using Box = std::vector<Interval>;

/// Part `index` of `parts`. The first parts take one more each when the split is uneven. Compute,
/// collectives and files all split through this function.
Interval split_interval(Interval whole, Index parts, Index index);

Box whole_box(std::span<const Index> sizes);
Extents sizes_of(const Box& box);
Extents origin_of(const Box& box);
Index volume(const Box& box);
bool is_empty(const Box& box);

Interval intersect(Interval a, Interval b);
Box intersect(const Box& a, const Box& b);

/// Disjoint boxes that hold what is in `box` and in none of `holes`.
std::vector<Box> subtract(const Box& box, const std::vector<Box>& holes);

}  // namespace einloom
