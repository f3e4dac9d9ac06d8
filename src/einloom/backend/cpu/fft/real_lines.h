#pragma once

#include "einloom/backend/cpu/fftw.h"

namespace einloom::cpu::fft {

/// As plan_lines. FFTW has no vector code for real lines, so those of an even length are taken as
/// complex ones of half that length, where both sides are contiguous.
LineTransform plan_any_lines(const prim::Fft& fft, bool is_double, Index lines, LineStrides in,
                             LineStrides out, Index parts);

}  // namespace einloom::cpu::fft
