#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "einloom/base/combiner.h"
#include "einloom/base/index_map.h"
#include "einloom/base/shape.h"

namespace einloom {

enum class Role : std::uint8_t {
  Parallel,  ///< Each interval of it gives its own part of the results.
  Reduced,   ///< Each interval of it gives a partial result.
  Whole,     ///< It can't be split.
  // The planner gives these two one index for each part that the layout cuts their name into.
  OwnPart,    ///< Each processor has its own index. Factor 0 is parallel, and has the same name.
  EveryPart,  ///< Each processor has them all.
};

/// The size of a dimension that such a factor indexes. Only the entries in use take up room.
inline constexpr Index kMostParts = 1 << 16;

/// One loop of an operation. Layout rules split it by its name.
struct Factor {
  std::string name;
  Index extent;
  Role role = Role::Parallel;
};

/// All that the partitioner knows about an operation: its factors, and the element of each operand
/// and result that belongs to each point of them.
struct Signature {
  std::vector<Factor> factors;
  std::vector<IndexMap> operands;
  std::vector<IndexMap> results;
  Combiner combiner = Combiner::Sum;
  /// The type of partial results, if it isn't the accumulator_type of the result.
  std::optional<DType> accumulator;

  Extents extents() const;
};

/// The map from the axes of `space` to those of `shape` that have the same names.
IndexMap map_by_name(const Shape& shape, const Shape& space);

/// One factor per dimension of `space`, to which operands and results are matched by name. Factors
/// that `whole` names can't be split; others that the first result lacks are reduced.
Signature signature_by_name(const Shape& space, const std::vector<Shape>& operands,
                            const std::vector<Shape>& results, const Shape& whole = {});

}  // namespace einloom
