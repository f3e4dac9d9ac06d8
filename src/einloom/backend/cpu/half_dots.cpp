#include "einloom/backend/cpu/half_dots.h"

#include "einloom/backend/cpu/fused.h"
#include "einloom/backend/cpu/rows/nest.h"
#include "einloom/base/memory.h"

namespace einloom::cpu {
namespace {

// Shorter dot products don't repay a fused loop's work for each row.
constexpr Index kLongDot = 512;

bool is_long_dots(const BoundCall& bound) {
  const Extents& out = bound.outputs[0].strides;
  bool has_long_dot = false;
  std::array<bool, 2> is_reused{};
  for (std::size_t i = 0; i < out.size(); ++i) {
    const std::array steps{bound.inputs[0].strides[i], bound.inputs[1].strides[i]};
    has_long_dot |= bound.extents[i] >= kLongDot && out[i] == 0 && steps[0] == 1 && steps[1] == 1;
    for (const int side : {0, 1}) is_reused[side] |= bound.extents[i] > 1 && steps[side] == 0;
  }
  return has_long_dot && !(is_reused[0] && is_reused[1]);
}

}  // namespace

HostKernel half_dots_kernel(const BoundCall& bound) {
  using Kind = ScalarStep::Kind;
  constexpr DType kWide = DType::Float32;
  const StridedAccess& lhs = bound.inputs[0];
  const StridedAccess& rhs = bound.inputs[1];
  if (!is_half(lhs.dtype) || !is_half(rhs.dtype) || bound.call.accumulator != kWide ||
      !is_long_dots(bound)) {
    return nullptr;
  }
  auto [sums, count] = rows::dense_like(bound.extents, bound.outputs[0]);
  sums.dtype = kWide;
  const FusedLoop dots{bound.extents,
                       {{Kind::Load, lhs.dtype, 0, lhs.strides},
                        {Kind::Load, rhs.dtype, 1, rhs.strides},
                        {.kind = Kind::Apply, .dtype = kWide, .operands = {0, -1, -1}},
                        {.kind = Kind::Apply, .dtype = kWide, .operands = {1, -1, -1}},
                        {.kind = Kind::Apply,
                         .dtype = kWide,
                         .function = ScalarFunction::Multiply,
                         .operands = {2, 3, -1}}},
                       {{4, sums.strides, Combiner::Sum}}};
  return [sum = FusedPlan(dots), bytes = count * size_of(kWide),
          store = FusedPlan(rows::transfer_loop(bound.extents, &sums, bound.outputs[0]))](
             Pointers inputs, Pointers outputs) {
    const Block block = allocate(bytes, "the sums of dot products");
    void* const wide = block.get();
    sum.run(inputs, {&wide, 1});
    store.run({&wide, 1}, outputs);
  };
}

}  // namespace einloom::cpu
