#pragma once

#include <cstddef>

#include "einloom/base/dtype.h"
#include "einloom/base/extents.h"

namespace einloom::cpu::fft {

/// Runs of adjoining bytes, equally far apart.
struct Rows {
  Index count;
  Index bytes;
  Index pitch;
};

/// Writes `scale` times the numbers of `from` to rows of the same size, past the caches. An
/// ordinary store would first read each line that it overwrites.
void stream_rows(DType dtype, double scale, const std::byte* from, const Rows& rows, std::byte* to,
                 Index to_pitch);

/// Other threads may read what this one has streamed only after this.
void finish_streaming();

}  // namespace einloom::cpu::fft
