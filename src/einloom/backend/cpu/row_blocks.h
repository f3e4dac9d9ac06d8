#pragma once

#include "einloom/program/host_backend.h"

namespace einloom::cpu {

/// Finds consecutive loops that work on the same rows, as those of a softmax, a normalisation or
/// their gradients do. Each such run is done one block of rows at a time, so that the block is read
/// from memory once, and the run's temporaries never leave the cache.
std::vector<JoinedKernel> join_by_row_blocks(const Program& program);

}  // namespace einloom::cpu
