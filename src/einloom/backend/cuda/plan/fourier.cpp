#include <algorithm>

#include "einloom/backend/cuda/plan/kernel_calls.h"
#include "einloom/backend/cuda/plan/loop.h"
#include "einloom/prim/fft.h"

namespace einloom::cuda {
namespace {

// cuFFT wants a Hermitian spectrum, whose entries without a mirror image are real.
void drop_imaginary_part(Recipe& recipe, Extents extents, int axis, Index entry,
                         const Operand& spectrum) {
  extents[axis] = 1;
  const Operand entries = spectrum.moved(entry * spectrum.strides[axis]);
  Operand parts{real_type(spectrum.dtype), spectrum.strides, entries.place};
  for (Index& stride : parts.strides) stride *= 2;
  plan_zeros(recipe, extents, parts.moved(1));
}

}  // namespace

void plan_fft(Recipe& recipe, const PlacedCall& placed) {
  const prim::Fft& fft = *placed.call.as<prim::Fft>();
  const Extents& extents = placed.extents;
  const int from = fft.axis;
  const int to = fft.result_factor(extents.size());
  const Operand& x = placed.inputs[0];
  const Operand& y = placed.outputs[0];
  if (fft.length == 1) return plan_copy(recipe, extents, x, y, fft.scale);
  Loops others = in_memory_order(loops_from(0, extents), extents, x.strides);
  std::erase_if(others, [&](int loop) { return loop == from || loop == to; });

  // cuFFT takes a single distance between lines, and addresses that suit a complex number.
  const auto lines_of = [&](const Operand& operand, int axis) -> std::optional<Fourier::Lines> {
    const std::optional<Index> distance = joint_stride(extents, operand.strides, others);
    const bool is_aligned =
        operand.place.alignment() % (2 * size_of(real_type(operand.dtype))) == 0;
    if (!distance || operand.strides[axis] <= 0 || !is_aligned) return std::nullopt;
    return Fourier::Lines{operand.dtype, operand.strides[axis],
                          others.empty() ? extents[axis] * operand.strides[axis] : *distance};
  };
  // Real transforms may overwrite their input.
  Operand input = x;
  if (fft.is_real() || !lines_of(x, from)) {
    input = recipe.scratch(x.dtype, extents, joined({others, {from}}));
    plan_copy(recipe, extents, x, input);
  }
  if (fft.kind == prim::Fft::Kind::RealBackward) {
    drop_imaginary_part(recipe, extents, from, 0, input);
    if (fft.length % 2 == 0) drop_imaginary_part(recipe, extents, from, fft.length / 2, input);
  }
  const bool writes_result = lines_of(y, to) && (!fft.is_real() || y.strides[to] == 1);
  const Operand output =
      writes_result ? y : recipe.scratch(y.dtype, extents, joined({others, {to}}));
  recipe.launches.push_back({Fourier{fft.length, count_of(extents, others), fft.is_forward(),
                                     lines_of(input, from).value(), lines_of(output, to).value()},
                             {input.place, output.place}});
  if (!writes_result || fft.scale != 1) plan_copy(recipe, extents, output, y, fft.scale);
}

}  // namespace einloom::cuda
