#include "einloom/ops/phases.h"

#include <numeric>
#include <utility>

#include "einloom/ops/creation.h"
#include "einloom/prim/concat.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

// Nothing, if no tap reaches its entries.
std::optional<Phase> plan_phase(const std::vector<Slide>& slides, const Extents& remainders,
                                const Shape& part) {
  Phase phase{remainders, part};
  for (int i = 0; i < std::ssize(slides); ++i) {
    const auto& [dim, taps, stride, dilation, before, count] = slides[i];
    const Index common = std::gcd(stride, dilation);
    Index last = taps.size - 1;
    while (last >= 0 && (remainders[i] + before - last * dilation) % stride != 0) --last;
    if (last < 0) return std::nullopt;
    phase.to_taps.push_back({{{i, -stride / common}}, last});
    phase.slides.push_back({{dim.name, count},
                            {taps.name, last / (stride / common) + 1},
                            1,
                            dilation / common,
                            (last * dilation - remainders[i] - before) / stride,
                            divide_up(dim.size, stride)});
  }
  return phase;
}

// In C order. They share one padded copy of each of `ys`.
std::vector<Tensor> all_phases(const std::vector<Tensor>& ys, const std::vector<Slide>& slides,
                               const Extents& strides, const Shape& part, DType dtype,
                               PhaseFunction entries_of) {
  std::vector<std::optional<Phase>> phases;
  std::vector<std::vector<Slide>> slidings;
  Extents remainders(slides.size());
  do {
    if (const auto& phase = phases.emplace_back(plan_phase(slides, remainders, part)))
      slidings.push_back(phase->slides);
  } while (next_position(remainders, strides));
  std::vector<std::vector<Tensor>> windows(slidings.size());
  for (const Tensor& y : ys) {
    auto own = windows.begin();
    for (const Tensor& view : windows_of_each(y, slidings)) own++->push_back(view);
  }
  std::vector<Tensor> parts;
  parts.reserve(phases.size());
  auto next = windows.begin();
  for (const std::optional<Phase>& phase : phases)
    parts.push_back(phase ? entries_of(*phase, *next++) : zeros(ys[0].mesh(), part, dtype));
  return parts;
}

}  // namespace

Tensor spread_by_phases(const std::vector<Tensor>& ys, const std::vector<Slide>& slides,
                        const Shape& shape, DType dtype, PhaseFunction entries_of) {
  Shape part = shape;
  Extents strides;
  for (const Slide& slide : slides) {
    part = part.resize_dimension(slide.dim, divide_up(slide.dim.size, slide.stride));
    strides.push_back(slide.stride);
  }
  if (element_count(strides) == 1)
    return all_phases(ys, slides, strides, part, dtype, entries_of)[0];

  // With a dimension for each stride, lowering lets the phases write straight into the result.
  const InternalScope internal(ys[0].graph());
  std::vector<Tensor> parts = all_phases(ys, slides, strides, part, dtype, entries_of);
  Shape rounded = part;
  IndexMap interleaving = identity_map(part.ndims());
  for (auto i = std::ssize(slides); i-- > 0;) {
    const Shape known = parts[0].shape();
    const Dimension phase{known.unused_name("_phase"), 1};
    std::vector<Tensor> joined;
    std::vector<Tensor> row;
    for (const Tensor& one : parts) {
      row.push_back(prim::broadcast(one, known + Shape{phase}));
      if (std::ssize(row) == strides[i])
        joined.push_back(prim::concat(std::exchange(row, {}), phase.name, phase.name));
    }
    parts = std::move(joined);
    const int axis = part.axis_of(slides[i].dim.name);
    interleaving[axis].terms = {{axis, strides[i]}, {known.ndims()}};
    rounded = rounded.resize_dimension(part[axis], part[axis].size * strides[i]);
  }
  return prim::view(prim::unview(parts[0], rounded, interleaving), shape,
                    identity_map(shape.ndims()));
}

}  // namespace einloom
