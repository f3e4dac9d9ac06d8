#pragma once

#include <functional>

#include "einloom/prim/fft.h"

namespace einloom::cpu {

/// Where the entries of a batch of lines lie, in elements.
struct LineStrides {
  Index entry;
  Index line;
};

/// Transforms a batch, unscaled. Several threads may call it at once. Both arrays start on a
/// multiple of kLineAlignment and don't overlap. Only RealBackward overwrites its input.
using LineTransform = std::function<void(void* in, void* out)>;

inline constexpr Index kLineAlignment = 16;

/// With several `parts`, each line comes as that many, end to end, whose transforms are
/// interleaved. Throws ValueError if this build has no FFTW.
LineTransform plan_lines(const prim::Fft& fft, bool is_double, Index lines, LineStrides in,
                         LineStrides out, Index parts);

}  // namespace einloom::cpu
