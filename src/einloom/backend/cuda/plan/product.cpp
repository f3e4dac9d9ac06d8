#include "einloom/backend/cuda/plan/product.h"

#include <algorithm>

#include "einloom/backend/cuda/plan/loop.h"
#include "einloom/program/loop_order.h"

namespace einloom::cuda {
namespace {

// A plain loop does this many multiply-adds in about the time of its launch.
constexpr double kSmallProduct = 1 << 20;
// With no more uses than this for each element of the larger operand, memory sets the time.
constexpr double kFewUses = 2;

// Sums first over the loops that only `operand` has.
void sum_own_loops(Recipe& recipe, Product& product, Operand& operand, const Operand& other) {
  Extents extents(product.extents.size(), 1);
  Loops kept;
  Loops own;
  for (const int loop : moving_loops(product.extents, operand.strides)) {
    extents[loop] = product.extents[loop];
    (other.strides[loop] == 0 && product.out.strides[loop] == 0 ? own : kept).push_back(loop);
  }
  if (own.empty()) return;
  const Operand sums = recipe.scratch(product.accumulator, extents, kept);
  plan_sum(recipe, extents, {operand}, sums, product.accumulator);
  operand = sums;
  for (const int loop : own) product.extents[loop] = 1;
}

void merge_and_classify(Product& product) {
  constexpr auto kLoad = ScalarStep::Kind::Load;
  FusedLoop nest{product.extents,
                 {{kLoad, product.lhs.dtype, 0, product.lhs.strides},
                  {kLoad, product.rhs.dtype, 1, product.rhs.strides}},
                 {{0, product.out.strides}}};
  arrange_loops(nest);
  product.extents = nest.extents;
  product.lhs.strides = nest.steps[0].strides;
  product.rhs.strides = nest.steps[1].strides;
  product.out.strides = nest.outputs[0].strides;
  for (const int loop : loops_from(0, product.extents)) {
    if (product.extents[loop] == 1) continue;
    Loops* kind = &product.batch;
    if (product.lhs.strides[loop] == 0) kind = &product.columns;
    if (product.rhs.strides[loop] == 0) kind = &product.rows;
    if (product.out.strides[loop] == 0) kind = &product.summed;
    kind->push_back(loop);
  }
}

bool suits_a_loop(const Product& product) {
  const auto stands_still = [&](int loop) {
    return product.lhs.strides[loop] == 0 && product.rhs.strides[loop] == 0;
  };
  return product.points() <= kSmallProduct || product.count(product.summed) <= kFewUses ||
         std::min(product.count(product.rows), product.count(product.columns)) <= kFewUses ||
         std::ranges::any_of(joined({product.rows, product.summed}), stands_still);
}

}  // namespace

void plan_product(Recipe& recipe, const Extents& extents, const Operand& lhs, const Operand& rhs,
                  const Operand& out, DType accumulator) {
  Product product{extents, lhs, rhs, out, accumulator};
  sum_own_loops(recipe, product, product.lhs, product.rhs);
  sum_own_loops(recipe, product, product.rhs, product.lhs);
  merge_and_classify(product);
  if (suits_a_loop(product)) {
    return plan_sum(recipe, product.extents, {product.lhs, product.rhs}, product.out, accumulator);
  }
  const Target& target = recipe.target;
  std::optional<Method> best = target.uses_cudnn ? by_convolution(product, target) : std::nullopt;
  if (!best) {
    best = by_tiles(product, target);
    const auto gemm = target.uses_cublas ? by_gemm(product, target) : std::nullopt;
    if (gemm && gemm->seconds <= best->seconds) best = gemm;
  }
  best->plan(recipe);
}

void plan_contraction(Recipe& recipe, const Contraction& contraction, Place lhs, Place rhs,
                      Place out) {
  const auto column = [&](Index ContractionLoop::* field) {
    Extents numbers;
    for (const ContractionLoop& loop : contraction.loops) numbers.push_back(loop.*field);
    return numbers;
  };
  const Extents extents = column(&ContractionLoop::extent);
  const Operand first{contraction.lhs, column(&ContractionLoop::lhs), lhs};
  const Operand result{contraction.out, column(&ContractionLoop::out), out};
  if (element_count(extents) == 0) return plan_zeros(recipe, extents, result);
  if (!contraction.rhs) return plan_sum(recipe, extents, {first}, result, contraction.accumulator);
  plan_product(recipe, extents, first, {*contraction.rhs, column(&ContractionLoop::rhs), rhs},
               result, contraction.accumulator);
}

}  // namespace einloom::cuda
