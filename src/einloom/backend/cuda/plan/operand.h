#pragma once

#include <optional>
#include <vector>

#include "einloom/base/dtype.h"
#include "einloom/base/extents.h"
#include "einloom/base/pick.h"

namespace einloom::cuda {

/// Some of the loops of a nest, outermost first.
using Loops = std::vector<int>;

/// An address in one of the blocks of memory that a recipe is run on.
struct Place {
  static constexpr int kScratch = -1;  ///< The recipe's own.
  static constexpr int kSaved = -2;    ///< What one instruction keeps for a later one.
  /// Allocations have it, and no library asks for more.
  static constexpr Index kFullAlignment = 256;

  int slot;
  Index offset = 0;  ///< In bytes.
  Index slot_alignment = kFullAlignment;

  /// The largest power of two that is sure to divide the address.
  Index alignment() const;
  bool operator==(const Place&) const = default;
};

/// The element that belongs to each point of a nest of loops.
struct Operand {
  DType dtype;
  Extents strides;  ///< By loop.
  Place place;

  Operand moved(Index elements) const;
  /// The same elements for the nest that has only `loops`. A negative one has stride 0.
  Operand along(const Loops& loops) const;
  /// Whether every `count` elements along `loop` can move as one aligned vector.
  bool packs(const Extents& extents, int loop, Index count) const;

  bool operator==(const Operand&) const = default;
};

Loops joined(std::initializer_list<Loops> parts);
Loops loops_from(int first, const Extents& extents);
Index count_of(const Extents& extents, const Loops& loops);

/// Those of `loops` whose extent is above 1, by falling stride. Those of stride 0 come first.
Loops in_memory_order(Loops loops, const Extents& extents, const Extents& strides);
/// The loops along which `strides` move, in that order.
Loops moving_loops(const Extents& extents, const Extents& strides);

/// The stride of `loops`, if they step forwards through memory as one. That of no loops is 0.
std::optional<Index> joint_stride(const Extents& extents, const Extents& strides,
                                  const Loops& loops);

/// The strides that lay out `loops` densely in their order. Those of the other loops are 0.
Extents dense_strides(const Extents& extents, const Loops& loops);

}  // namespace einloom::cuda
