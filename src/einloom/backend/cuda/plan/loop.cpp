#include "einloom/backend/cuda/plan/loop.h"

#include "einloom/program/loop_order.h"

namespace einloom::cuda {
namespace {

Extents reached_by(const Operand& to, Extents extents) {
  for (std::size_t loop = 0; loop < extents.size(); ++loop) {
    if (to.strides[loop] == 0) extents[loop] = 1;
  }
  return extents;
}

}  // namespace

void plan_loop(Recipe& recipe, PlacedLoop placed) {
  FusedLoop& loop = placed.loop;
  arrange_loops(loop);
  for (std::size_t i = 0; i < loop.outputs.size(); ++i) {
    placed.outputs[i].strides = loop.outputs[i].strides;
    if (reached_by(placed.outputs[i], loop.extents) == loop.extents)
      loop.outputs[i].combiner.reset();
  }
  if (!plan_transposition(recipe, placed)) plan_stream(recipe, placed);
}

void plan_sum(Recipe& recipe, const Extents& extents, const std::vector<Operand>& factors,
              const Operand& out, DType accumulator, double scale) {
  using Kind = ScalarStep::Kind;
  PlacedLoop placed{{extents}, {}, {out}};
  std::vector<ScalarStep>& steps = placed.loop.steps;
  const auto last = [&] { return static_cast<int>(steps.size()) - 1; };
  int product = -1;
  const auto multiply = [&] {
    if (product >= 0) {
      steps.push_back({.kind = Kind::Apply,
                       .dtype = accumulator,
                       .function = ScalarFunction::Multiply,
                       .operands = {product, last(), -1}});
    }
    product = last();
  };
  for (const Operand& factor : factors) {
    steps.push_back(
        {Kind::Load, factor.dtype, static_cast<int>(placed.inputs.size()), factor.strides});
    placed.inputs.push_back(factor.place);
    steps.push_back({.kind = Kind::Apply, .dtype = accumulator, .operands = {last(), -1, -1}});
    multiply();
  }
  if (scale != 1 || factors.empty()) {
    steps.push_back({.kind = Kind::Constant, .dtype = accumulator, .constant = scale});
    multiply();
  }
  placed.loop.outputs = {{product, out.strides, Combiner::Sum}};
  plan_loop(recipe, std::move(placed));
}

void plan_copy(Recipe& recipe, const Extents& extents, const Operand& from, const Operand& to,
               double scale) {
  plan_sum(recipe, reached_by(to, extents), {from}, to, from.dtype, scale);
}

void plan_zeros(Recipe& recipe, const Extents& extents, const Operand& to) {
  const Extents reached = reached_by(to, extents);
  if (element_count(reached) > 0) plan_sum(recipe, reached, {}, to, to.dtype, 0);
}

}  // namespace einloom::cuda
