#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

#include "einloom/base/scalar.h"

namespace einloom {

/// How a reduction merges two values. Max and Min propagate NaN. On bool, Sum and Max are "or", and
/// Min is "and". Complex numbers have Sum alone.
enum class Combiner : std::uint8_t { Sum, Max, Min };

constexpr std::string_view name_of(Combiner combiner) {
  if (combiner == Combiner::Sum) return "sum";
  return combiner == Combiner::Max ? "max" : "min";
}

/// The result of reducing nothing.
inline Scalar identity_of(Combiner combiner, DType dtype) {
  if (combiner == Combiner::Sum) return 0;
  const bool is_max = combiner == Combiner::Max;
  return visit_dtype(dtype, [&]<class T>(T) -> Scalar {
    if constexpr (std::is_integral_v<T>) {
      return is_max ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
    } else {
      return (is_max ? -1 : 1) * std::numeric_limits<double>::infinity();
    }
  });
}

}  // namespace einloom
