#pragma once

#include <array>
#include <optional>
#include <vector>

#include "einloom/base/combiner.h"
#include "einloom/base/extents.h"
#include "einloom/base/scalar.h"
#include "einloom/prim/scalar_function.h"

namespace einloom {

/// One step of a scalar program. It yields one value of `dtype` at each point of the loop nest.
struct ScalarStep {
  enum class Kind : std::uint8_t {
    Load,      ///< The element of input number `input`, at `strides`.
    Constant,  ///< `constant`.
    Position,  ///< The int64 `constant` + Σ coordinate · stride.
    Apply,     ///< `function` of earlier steps.
  };

  Kind kind;
  DType dtype;
  int input = -1;
  Extents strides;
  Scalar constant;
  ScalarFunction function = ScalarFunction::Cast;
  std::array<int, 3> operands{-1, -1, -1};
};

/// Stores the value of a step, in that step's type. With a combiner, the loops whose stride is zero
/// are reduced (half types in float32, long sums in blocks), and the old contents are ignored.
/// Without one, only loops of extent 1 have stride zero.
struct LoopOutput {
  int step;
  Extents strides;
  std::optional<Combiner> combiner;
};

/// A scalar program run at every point of a nest of loops. Strides count elements, one per loop;
/// those of loads may be zero or negative. All outputs with a combiner reduce the same loops. An
/// output without one may be the very elements (address, width and strides) of a load, which then
/// reads the old values; there is no other overlap. Reducing no points gives the identity.
struct FusedLoop {
  Extents extents;
  std::vector<ScalarStep> steps;
  std::vector<LoopOutput> outputs;
};

}  // namespace einloom
