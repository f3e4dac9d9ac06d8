#include "einloom/base/box.h"

#include <algorithm>

namespace einloom {

Interval split_interval(Interval whole, Index parts, Index index) {
  const Index share = whole.size() / parts;
  const Index extra = whole.size() % parts;
  const Index begin = whole.begin + index * share + std::min(index, extra);
  return {begin, begin + share + (index < extra ? 1 : 0)};
}

Box whole_box(std::span<const Index> sizes) {
  Box box(sizes.size());
  std::ranges::transform(sizes, box.begin(), [](Index size) { return Interval{0, size}; });
  return box;
}

Extents sizes_of(const Box& box) {
  Extents sizes(box.size());
  std::ranges::transform(box, sizes.begin(), &Interval::size);
  return sizes;
}

Extents origin_of(const Box& box) {
  Extents origin(box.size());
  std::ranges::transform(box, origin.begin(), &Interval::begin);
  return origin;
}

Index volume(const Box& box) { return element_count(sizes_of(box)); }

bool is_empty(const Box& box) { return std::ranges::any_of(box, &Interval::empty); }

Interval intersect(Interval a, Interval b) {
  const Interval common{std::max(a.begin, b.begin), std::min(a.end, b.end)};
  return common.empty() ? Interval{} : common;
}

Box intersect(const Box& a, const Box& b) {
  Box common(a.size());
  for (std::size_t axis = 0; axis < a.size(); ++axis) common[axis] = intersect(a[axis], b[axis]);
  return common;
}

std::vector<Box> subtract(const Box& box, const std::vector<Box>& holes) {
  std::vector<Box> pieces;
  if (!is_empty(box)) pieces.push_back(box);
  for (const Box& hole : holes) {
    std::vector<Box> rest;
    for (Box& piece : pieces) {
      const Box common = intersect(piece, hole);
      if (is_empty(common)) {
        rest.push_back(std::move(piece));
        continue;
      }
      for (std::size_t axis = 0; axis < box.size(); ++axis) {
        for (const Interval side : {Interval{piece[axis].begin, common[axis].begin},
                                    Interval{common[axis].end, piece[axis].end}}) {
          if (!side.empty()) rest.emplace_back(piece)[axis] = side;
        }
        piece[axis] = common[axis];
      }
    }
    pieces = std::move(rest);
  }
  return pieces;
}

}  // namespace einloom
