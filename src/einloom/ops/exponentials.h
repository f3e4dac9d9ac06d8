#pragma once

// Internal.

#include <optional>

#include "einloom/prim/map.h"

namespace einloom {

/// The shared first half of the softmax family, in float32 or wider.
struct Exponentials {
  Tensor peak;     ///< Subtracted first, so that nothing overflows.
  Tensor shifted;  ///< x - peak.
  Tensor terms;
  Tensor is_void;  ///< The whole row is -inf.
  Tensor sum;      ///< 1 in such rows.
};

Exponentials exponentials(std::string_view operation, const Tensor& x, const DimensionRefs& dims,
                          const std::optional<Operand>& extra_logit = {});

}  // namespace einloom
