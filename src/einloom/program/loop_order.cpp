#include "einloom/program/loop_order.h"

#include <algorithm>
#include <cstdlib>

namespace einloom {
namespace {

/// The loops of extent above 1, outermost first. The largest operand that walks two loops decides
/// their order.
std::vector<int> memory_order(const FusedLoop& loop) {
  const std::vector<Footprint> footprints = footprints_of(loop);
  const auto outward = [&](int a, int b) -> Index {
    for (const Footprint& footprint : footprints) {
      const Index first = std::abs((*footprint.strides)[a]);
      const Index second = std::abs((*footprint.strides)[b]);
      if (first != 0 && second != 0 && first != second) return first - second;
    }
    return 0;
  };
  // An insertion sort, because the operands may disagree and so give no strict order.
  std::vector<int> order;
  for (int axis = 0; axis < std::ssize(loop.extents); ++axis) {
    if (loop.extents[axis] == 1) continue;
    Index place = std::ssize(order);
    for (Index i = place - 1; i >= 0 && outward(axis, order[i]) >= 0; --i) {
      if (outward(axis, order[i]) > 0) place = i;
    }
    order.insert(order.begin() + place, axis);
  }
  return order;
}

}  // namespace

std::vector<Footprint> footprints_of(const FusedLoop& loop) {
  std::vector<Footprint> footprints;
  const auto add = [&](const Extents& strides, DType dtype) {
    double bytes = size_of(dtype);
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      if (strides[axis] != 0) bytes *= static_cast<double>(loop.extents[axis]);
    }
    const auto smaller = [&](const Footprint& other) { return other.bytes < bytes; };
    footprints.insert(std::ranges::find_if(footprints, smaller), {&strides, bytes});
  };
  for (const LoopOutput& output : loop.outputs) {
    if (output.step >= 0) add(output.strides, loop.steps[output.step].dtype);
  }
  for (const ScalarStep& step : loop.steps) {
    if (step.kind == ScalarStep::Kind::Load) add(step.strides, step.dtype);
  }
  return footprints;
}

void arrange_loops(FusedLoop& loop) {
  using Kind = ScalarStep::Kind;
  std::vector<Extents*> all_strides;
  for (LoopOutput& output : loop.outputs) {
    if (output.step >= 0) all_strides.push_back(&output.strides);
  }
  for (ScalarStep& step : loop.steps) {
    if (step.kind == Kind::Load || step.kind == Kind::Position)
      all_strides.push_back(&step.strides);
  }
  Extents extents;
  std::vector<int> axes;  // For each merged loop, its innermost part.
  for (const int axis : memory_order(loop)) {
    const auto continues = [&](const Extents* strides) {
      return (*strides)[axes.back()] == (*strides)[axis] * loop.extents[axis];
    };
    if (axes.empty() || !std::ranges::all_of(all_strides, continues)) {
      axes.emplace_back();
      extents.push_back(1);
    }
    axes.back() = axis;
    extents.back() *= loop.extents[axis];
  }
  const Index padding = std::max<Index>(0, 2 - std::ssize(axes));
  extents.insert(extents.begin(), padding, 1);
  loop.extents = std::move(extents);
  for (Extents* strides : all_strides) {
    Extents arranged(padding);
    for (const int axis : axes) arranged.push_back((*strides)[axis]);
    *strides = std::move(arranged);
  }
}

}  // namespace einloom
