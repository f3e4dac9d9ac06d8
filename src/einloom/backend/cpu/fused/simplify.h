#pragma once

#include "einloom/program/loop_order.h"

namespace einloom::cpu::fused {

/// The same work in the form that the kernels take:
/// - no step is unused, and each load comes just before its first use;
/// - half types are only loaded, selected, cast and stored, and a reduced one is left in float32;
/// - the loops are merged and ordered as memory is, the innermost last, and there are at least two.
/// A nest of no points becomes one that stores the identities; its other outputs have step -1.
FusedLoop simplify(const FusedLoop& loop);

}  // namespace einloom::cpu::fused
