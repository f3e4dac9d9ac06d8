#include "einloom/backend/cpu/contract/shape.h"

#include <algorithm>
#include <cstdlib>
#include <span>

namespace einloom::cpu::contract {

ShapeGauge::ShapeGauge(const Schedule& schedule) : schedule_(schedule) {
  for (const Side side : kSides) {
    const auto stride = [&](int axis) { return std::abs(schedule.axes[axis].stride[side]); };
    for (int axis = 0; axis < std::ssize(schedule.axes); ++axis) {
      if (stride(axis) == 0) continue;
      elements_[side] *= schedule.axes[axis].extent;
      spans_[side] += static_cast<double>(stride(axis)) * (schedule.axes[axis].extent - 1);
      int at = rank_[side]++;
      for (; at > 0 && stride(order_[side][at - 1]) > stride(axis); --at) {
        order_[side][at] = order_[side][at - 1];
      }
      order_[side][at] = axis;
    }
  }
}

Footprint ShapeGauge::footprint(Side side) const {
  const Index width = size_of(schedule_.types[side]);
  const Role innermost = schedule_.sums_across_lanes() ? Role::Lane : Role::Step;
  Footprint tensor{.width = static_cast<double>(width),
                   .tensor_bytes = std::min(elements_[side], spans_[side]) * width};
  tensor.run_bytes = tensor.width;
  double stream_bytes = schedule_.has_lanes(side) ? 4 * kLineBytes : kLineBytes;
  bool has_batch_in_run = false;
  for (int i = 0; i < rank_[side]; ++i) {
    const Axis& axis = schedule_.axes[order_[side][i]];
    if (axis.box == 1) continue;
    const Index stride = std::abs(axis.stride[side]) * width;
    const auto box = static_cast<double>(axis.box);
    tensor.elements *= box;
    if (stride < tensor.run_bytes + kLineBytes) {
      tensor.run_bytes += stride * (box - 1);
      has_batch_in_run |= axis.role == Role::Batch;
    } else {
      tensor.runs *= box;
    }
    // Batches are walked outermost, so one inside a run takes turns with every loop outside it.
    if (axis.role != innermost && (axis.role == Role::Batch || !has_batch_in_run)) continue;
    // Short rows that adjoin are one stream, even if a tile takes two passes over them.
    const bool adjoins = schedule_.has_lanes(side) && tensor.runs == 1 && stride < 8 * kLineBytes;
    if ((stride <= stream_bytes || adjoins) && !has_batch_in_run) {
      stream_bytes = std::max(stream_bytes, stride * box);
    } else {
      tensor.streams *= box;
      tensor.aliases |= stride % 1024 == 0;
    }
  }
  return tensor;
}

BoxShape ShapeGauge::measure() const {
  BoxShape shape;
  double row_boxes = 1;
  for (const Axis& axis : schedule_.axes) {
    shape.sizes[static_cast<int>(axis.role)] *= axis.box;
    if (axis.box == axis.extent) continue;
    const double share = static_cast<double>(axis.extent) / axis.box;
    shape.whole_boxes *= share;
    (axis.is_summed() ? shape.summed_boxes : shape.kept_boxes) *= axis.box_count();
    if (axis.role == Role::Row && axis.stride[kRhs] == 0) row_boxes *= share;
  }
  const auto [run, run_axes] = schedule_.lane_run();
  Index last_run = 1;
  for (const Axis& axis : std::span(schedule_.axes).first(run_axes)) {
    last_run *= (axis.extent - 1) % axis.box + 1;
  }
  shape.run = run;
  shape.vectors = shape[Role::Lane] / run * divide_up(run, schedule_.kernels->lanes);

  for (const Side side : kSides) {
    Footprint& tensor = shape.tensors[side] = footprint(side);
    if (side == kOut) {
      tensor.visits = elements_[side] / tensor.elements;
    } else if (tensor.elements < elements_[side]) {
      // A box of rhs stays while the rows of a tile go by.
      const bool stays = side == kRhs && shape.summed_boxes == 1;
      tensor.visits = shape.whole_boxes / (stays ? row_boxes : 1);
    } else {
      tensor.visits = std::min(2.0, shape.whole_boxes);  // Once for each thread.
    }
    if (!schedule_.packed[side]) {
      // A last box that is too short for a vector is packed after all.
      if (side != kOut && schedule_.has_lanes(side) && last_run < schedule_.kernels->lanes) {
        shape.buffer_bytes += tensor.elements * tensor.width * last_run / run;
      }
      continue;
    }
    // Packing repeats a broadcast element along the lanes.
    if (schedule_.has_lanes(side)) tensor.elements = std::max(tensor.elements, shape.run);
    const bool is_staged =
        schedule_.converts[side] || (side == kRhs && schedule_.kernels->group > 1);
    shape.buffer_bytes +=
        tensor.elements * (size_of(schedule_.kernel_type(side)) + (is_staged ? tensor.width : 0));
  }
  return shape;
}

}  // namespace einloom::cpu::contract
