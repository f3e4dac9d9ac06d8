#pragma once

#include "einloom/program/fused_loop.h"

namespace einloom {

/// The strides of a load or an output, and how many bytes of memory they cover.
struct Footprint {
  const Extents* strides;
  double bytes;
};

/// Largest first; among equals, outputs come before loads.
std::vector<Footprint> footprints_of(const FusedLoop& loop);

/// Merges the loops and orders them as memory is, the innermost last. There are then at least two.
void arrange_loops(FusedLoop& loop);

}  // namespace einloom
