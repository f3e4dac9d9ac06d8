#pragma once

// Internal: what the layers with weights share.

#include "einloom/base/fail.h"
#include "einloom/ops/variables.h"

namespace einloom::layers {

[[noreturn]] inline void fail_for_type(std::string_view layer, const Tensor& x) {
  fail<TypeError>("{}: the input {} is {}. Cast it to a float type.", layer, to_string(x),
                  name_of(x.dtype()));
}

/// Weights that are used in the type of `x`, and stored by default in at least float32. Throws
/// TypeError for integers, which would get weights of zero that can't be trained.
inline VariableOptions weights_for(std::string_view layer, const Tensor& x,
                                   std::optional<DType> master_dtype, Initializer initializer) {
  if (!is_inexact(x.dtype())) fail_for_type(layer, x);
  return {master_dtype.value_or(accumulator_type(x.dtype())), x.dtype(), std::move(initializer)};
}

}  // namespace einloom::layers
