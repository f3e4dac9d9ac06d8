#pragma once

#include "einloom/backend/cuda/plan/recipe.h"
#include "einloom/program/program.h"

namespace einloom::cuda {

/// A KernelCall with the places of its operands.
struct PlacedCall {
  const KernelCall& call;
  Extents extents;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
};

void plan_gather(Recipe& recipe, const PlacedCall& placed);
void plan_scatter(Recipe& recipe, const PlacedCall& placed);
void plan_overwrite(Recipe& recipe, const PlacedCall& placed);
void plan_cumulate(Recipe& recipe, const PlacedCall& placed);
/// Serves TopK and MergeTopK.
void plan_top_k(Recipe& recipe, const PlacedCall& placed);
void plan_fft(Recipe& recipe, const PlacedCall& placed);

}  // namespace einloom::cuda
