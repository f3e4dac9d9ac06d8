#pragma once

// For operations along a dimension that work in two stages: each processor sums up its own part of
// the dimension, and then reads every part's summary.

#include <vector>

#include "einloom/ir/signature.h"

namespace einloom::prim {

/// The number of leading factors that such a stage has. One factor per row dimension follows.
inline constexpr int kStageFactors = 3;

/// A signature with these factors, and as yet no operands or results.
Signature stage_signature(std::vector<Factor> leading, const Shape& rows);

/// The map to a value that has the row dimensions, and then one axis for each of `leading`.
IndexMap rows_then(const Shape& rows, const std::vector<int>& leading);

/// The map to `shape`, whose `axis` goes with factor 0, and whose other axes are the rows.
IndexMap rows_around(const Shape& shape, int axis);

/// The rows, and a dimension with room for one summary per part.
Shape summary_shape(const Shape& rows);

}  // namespace einloom::prim
