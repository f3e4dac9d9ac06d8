#pragma once

#include "einloom/backend/cuda/plan/scalar_program.h"

namespace einloom::cuda {

/// The nest has at least one point.
void plan_loop(Recipe& recipe, PlacedLoop placed);

/// out = scale · Σ Π factors, in `accumulator`. The loops along which `out` stands still are
/// summed.
void plan_sum(Recipe& recipe, const Extents& extents, const std::vector<Operand>& factors,
              const Operand& out, DType accumulator, double scale = 1);

/// Converts and permutes. The loops along which `to` stands still are ignored.
void plan_copy(Recipe& recipe, const Extents& extents, const Operand& from, const Operand& to,
               double scale = 1);
void plan_zeros(Recipe& recipe, const Extents& extents, const Operand& to);

// The two kinds of kernel, for loops that are arranged.

/// Threads walk the innermost loop together, and may reduce.
void plan_stream(Recipe& recipe, const PlacedLoop& placed);
/// Returns false unless the loop is elementwise and a large load runs across the outputs' order.
bool plan_transposition(Recipe& recipe, const PlacedLoop& placed);

}  // namespace einloom::cuda
