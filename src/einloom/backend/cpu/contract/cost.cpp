// Costs are cycles of one core. They were measured on AVX-512, but need only rank schedules.

#include "einloom/backend/cpu/contract/cost.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "einloom/backend/cpu/contract/move.h"

namespace einloom::cpu::contract {
namespace {

constexpr double kLine = 64;

// Limits on a box. They keep its tables small, and make every long sum a sum of short ones.
constexpr double kMaxSteps = 1024;
constexpr double kMaxRows = 2048;
constexpr double kMaxVectors = 1024;
constexpr double kMaxBatches = 256;
// For the buffers of all threads together, and for the parts of a sum.
constexpr double kBufferBytes = 12 << 20;
constexpr double kPartsBytes = 4 << 20;

constexpr double kBoxCycles = 200;
constexpr double kMoveCycles = 40;
// To start threads that are still awake from the last call, and to wait for them.
constexpr double kForkCycles = 8000;

// What it costs to bring a tensor to the core: for each byte, and for each contiguous run, whose
// start no prefetcher foresees.
struct Level {
  double byte;
  double run;
};
constexpr Level kNear{0.015, 1};
constexpr Level kShared{0.045, 8};
constexpr Level kMemory{0.12, 25};
// How far into a run the processor's prefetching reaches full speed.
constexpr double kRampBytes = 2048;
// The share of the time for prefetched memory that arithmetic can hide.
constexpr double kOverlap = 0.6;
// How many runs a processor prefetches at once.
constexpr double kStreams = 16;

double tiles_of(double count, double size) { return static_cast<double>(divide_up(count, size)); }

}  // namespace

struct CostModel::Footprint {
  double elements = 1;
  double runs = 1;
  double run_bytes = 0;
  double visits = 1;  // How many whole boxes of it are read or written in all.
};

struct CostModel::Shape {
  std::array<double, 4> sizes{1, 1, 1, 1};  // By role.
  double run = 1;
  double vectors = 1;
  double whole_boxes = 1;  // The work, in boxes of full size.
  double kept_boxes = 1;
  double summed_boxes = 1;
  double buffer_bytes = 0;
  std::array<Footprint, 3> tensors;

  double operator[](Role role) const { return sizes[static_cast<int>(role)]; }
};

CostModel::CostModel(const Schedule& schedule, const Machine& machine)
    : schedule_(schedule), machine_(machine) {
  for (const Side side : kSides) {
    const auto stride = [&](int axis) { return std::abs(schedule.axes[axis].stride[side]); };
    for (int axis = 0; axis < std::ssize(schedule.axes); ++axis) {
      if (stride(axis) == 0) continue;
      elements_[side] *= schedule.axes[axis].extent;
      int at = rank_[side]++;
      for (; at > 0 && stride(order_[side][at - 1]) > stride(axis); --at) {
        order_[side][at] = order_[side][at - 1];
      }
      order_[side][at] = axis;
    }
  }
}

CostModel::Footprint CostModel::footprint(Side side) const {
  const double width = size_of(schedule_.types[side]);
  Footprint tensor{.run_bytes = width};
  for (int i = 0; i < rank_[side]; ++i) {
    const Axis& axis = schedule_.axes[order_[side][i]];
    const double stride = std::abs(axis.stride[side]) * width;
    tensor.elements *= axis.box;
    if (stride < tensor.run_bytes + kLine) {
      tensor.run_bytes += stride * (axis.box - 1);
    } else {
      tensor.runs *= axis.box;
    }
  }
  return tensor;
}

CostModel::Shape CostModel::measure() const {
  Shape shape;
  double row_boxes = 1;
  for (const Axis& axis : schedule_.axes) {
    shape.sizes[static_cast<int>(axis.role)] *= axis.box;
    if (axis.box == axis.extent) continue;
    const double share = static_cast<double>(axis.extent) / axis.box;
    shape.whole_boxes *= share;
    (axis.is_summed() ? shape.summed_boxes : shape.kept_boxes) *= axis.box_count();
    if (axis.role == Role::Row && axis.stride[kRhs] == 0) row_boxes *= share;
  }
  shape.run = schedule_.lane_run().first;
  shape.vectors = shape[Role::Lane] / shape.run * tiles_of(shape.run, schedule_.kernels->lanes);

  for (const Side side : kSides) {
    Footprint& tensor = shape.tensors[side] = footprint(side);
    const bool is_whole = tensor.elements == elements_[side];
    tensor.visits = side == kOut ? elements_[side] / tensor.elements
                    : is_whole   ? std::min<double>(machine_.threads, shape.whole_boxes)
                                 : shape.whole_boxes;
    // A box of rhs stays while the rows of a tile go by.
    if (side == kRhs && !is_whole && schedule_.method == Method::Tile && shape.summed_boxes == 1) {
      tensor.visits /= row_boxes;
    }
    if (!schedule_.packed[side]) continue;
    // Packing repeats a broadcast element along the lanes.
    if (schedule_.has_lanes(side)) tensor.elements = std::max(tensor.elements, shape.run);
    const bool is_staged = schedule_.converts[side] || schedule_.kernels->group > 1;
    shape.buffer_bytes += tensor.elements * (size_of(schedule_.kernel_type(side)) +
                                             (is_staged ? size_of(schedule_.types[side]) : 0));
  }
  return shape;
}

double CostModel::kernel_cycles(const Shape& shape) const {
  const Kernels& kernels = *schedule_.kernels;
  const double rows = shape[Role::Row];
  const double steps = tiles_of(shape[Role::Step], kernels.group);
  const double two_loads = 0.9 + kernels.cycles;
  switch (schedule_.method) {
    case Method::Tile: {
      const double row_tiles = tiles_of(rows, kernels.tile_rows);
      const double column_tiles = tiles_of(shape.vectors, kernels.tile_columns);
      const double height = rows / row_tiles;
      const double width = shape.vectors / column_tiles;
      // A step is bound by arithmetic, by loads, or in a long sum by an addition's latency.
      const bool is_in_l1 = shape.vectors * steps * kLine <= machine_.l1 / 2.0 || row_tiles == 1;
      const double vector_load = !is_in_l1 ? 2 : schedule_.packed[kRhs] ? 0.5 : 0.9;
      const double loads = std::max(height * 0.5 + width * 0.5 + 0.5, width * vector_load);
      const double latency = std::min(4.0, 1 + steps / 16);
      const double step = std::max({height * width * kernels.cycles, loads, latency}) + loads / 16;
      const double tile = steps * step + 20 + height * (1 + width * 1.5);
      return shape[Role::Batch] * (row_tiles * column_tiles * tile + 8);
    }
    case Method::Lanewise:
      return rows * (shape.vectors * (steps * two_loads * 1.2 + 3) + 4);
    case Method::Dot:
      return rows * (shape.vectors * two_loads * 1.2 + shape[Role::Lane] / shape.run + 6);
    case Method::Sum:
      return rows * (shape.vectors * (0.4 + kernels.cycles) + shape[Role::Lane] / shape.run + 6);
    case Method::Scalar:
      return rows * (steps * (steps > 16 ? 2.5 : 1.2) * (is_complex(kernels.sum) ? 2 : 1) + 2);
    case Method::Copy:
      break;
  }
  return 0;
}

// For one box, with its memory in cache.
double CostModel::packing_cycles(Side side, const Shape& shape) const {
  const Footprint& tensor = shape.tensors[side];
  const double width = size_of(schedule_.types[side]);
  // The buffer's order is that of the axes. See how far the tensor's own agrees with it.
  double shared = 1;
  for (const Axis& axis : schedule_.axes) {
    if (axis.stride[side] == 0 || axis.box == 1) continue;
    if (axis.stride[side] != shared) break;
    shared *= axis.box;
  }
  double each = (1.2 + shared * width / 30) / shared;
  const bool has_unit_stride =
      rank_[side] > 0 && schedule_.axes[order_[side][0]].stride[side] == 1;
  if (shared == 1 && has_unit_stride) {
    const Axis& fastest = schedule_.axes[order_[side][0]];
    // The tensor's contiguous loops, up to the first that the buffer needs for its own.
    double across = 1;
    const Axis* first = &fastest;
    for (const Axis& axis : schedule_.axes) {
      if (axis.stride[side] == 0 || axis.box == 1) continue;
      first = &axis;
      break;
    }
    across = std::min<double>(tensor.elements / tensor.runs, std::abs(first->stride[side]));
    const double block = Move::kBlockBytes / width;
    if (across >= block && tensor.elements / across >= block && block > 1) {
      const double along = std::min(16.0, tensor.elements / across);
      each = (0.1 + width / 40 + 1 / along) * tiles_of(across, block) * block / across;
    } else if (across <= 3 && across == first->stride[side] &&
               tensor.elements / tensor.runs >= across * Move::kInterleavedLength) {
      each = 0.2;
    }
  }
  if (schedule_.converts[side] || schedule_.kernels->group > 1) each += 0.1;
  // Buffers that overflow L2 are written to the next level, and read back from it.
  return kMoveCycles + tensor.elements * each;
}

// For one visit to one box.
double CostModel::memory_cycles(Side side, const Shape& shape) const {
  const Footprint& tensor = shape.tensors[side];
  const double bytes = elements_[side] * size_of(schedule_.types[side]);
  const Level level = !machine_.is_far(bytes) ? kNear : Machine::is_uncached(bytes) ? kMemory : kShared;
  // A line is read before it is written.
  const double trips = side == kOut ? 1.5 : 1;
  const double ramp = std::min(tensor.run_bytes, kRampBytes) * 0.4;
  return trips * tensor.runs * (level.run + (tensor.run_bytes + kLine / 2 + ramp) * level.byte);
}

// What a kernel loses in one box by walking a tensor that has not been packed.
double CostModel::in_place_cycles(Side side, const Shape& shape, double prefetched) const {
  const Footprint& tensor = shape.tensors[side];
  const double width = size_of(schedule_.types[side]);
  const double lines = tensor.runs * tiles_of(tensor.run_bytes, kLine);
  const bool is_far = machine_.is_far(elements_[side] * width);
  // The kernel's innermost walk over the tensor: along the steps, or for out along the rows.
  const Role walk = side == kOut                       ? Role::Row
                    : schedule_.sums_across_lanes() ? Role::Lane
                                                      : Role::Step;
  double streams = 1;
  double near_bytes = schedule_.has_lanes(side) ? 4 * kLine : kLine;
  bool aliases = false;
  for (int i = 0; i < rank_[side]; ++i) {
    const Axis& axis = schedule_.axes[order_[side][i]];
    if (axis.role != walk || axis.box == 1) continue;
    const Index stride = std::abs(axis.stride[side]) * static_cast<Index>(width);
    if (stride <= near_bytes) {
      near_bytes = std::max<double>(near_bytes, stride * axis.box);
    } else {
      streams *= axis.box;
      aliases |= stride % 1024 == 0;
    }
  }
  if (side == kOut || streams <= kStreams) return 0;
  double cycles = is_far ? lines * (Machine::is_uncached(elements_[side] * width) ? 4 : 1) * (1 - prefetched) : 0;
  if (schedule_.method == Method::Tile) {
    // Lines that share a few sets of L1, or that hold one element each, are fetched at every use.
    const Kernels& kernels = *schedule_.kernels;
    const double tiles = shape[Role::Batch] * tiles_of(shape[Role::Row], kernels.tile_rows) *
                         tiles_of(shape.vectors, kernels.tile_columns);
    const bool is_reused = side == kLhs || shape[Role::Row] > kernels.tile_rows;
    const bool overflows = lines * kLine > machine_.l1 / 2;
    cycles += tiles * shape[Role::Step] * (aliases ? 3 : overflows ? 1 : 0) * (is_reused ? 1 : 0.2);
  }
  return cycles;
}

bool CostModel::fits(const Shape& shape) const {
  const auto bytes = [&](Side side) {
    return shape.tensors[side].elements * size_of(schedule_.kernel_type(side));
  };
  if (shape.buffer_bytes > std::min(kBufferBytes / machine_.threads, 2.0 * machine_.l2)) return false;
  if (schedule_.method == Method::Copy) return bytes(kOut) <= machine_.l2 / 8.0;
  // An operand that is read more than once in a box must stay in L2 meanwhile.
  const auto stays = [&](Side side) {
    const double rows = shape[Role::Row];
    const bool is_reused =
        schedule_.method == Method::Tile
            ? side == kRhs && rows > schedule_.kernels->tile_rows
            : shape.tensors[side].elements < shape[Role::Lane] * shape[Role::Step] * rows;
    return !is_reused || bytes(side) <= machine_.l2 * 0.51;
  };
  return shape[Role::Step] <= kMaxSteps * schedule_.kernels->group && shape[Role::Row] <= kMaxRows &&
         shape.vectors <= kMaxVectors && shape[Role::Batch] <= kMaxBatches && stays(kLhs) &&
         stays(kRhs);
}

// The ideal ignores what a box loses by being too large.
double CostModel::serial_cycles(const Shape& shape, bool is_ideal) const {
  const bool is_copy = schedule_.method == Method::Copy;
  std::array<bool, 3> looks_ahead{};
  double ahead_bytes = 0;
  for (const Side side : kSides) {
    const Footprint& tensor = shape.tensors[side];
    const double bytes = elements_[side] * size_of(schedule_.types[side]);
    looks_ahead[side] = schedule_.method == Method::Tile &&
                        Machine::wants_lookahead(side, bytes, tensor.run_bytes);
    if (looks_ahead[side]) ahead_bytes += tensor.runs * tensor.run_bytes;
  }
  const double ahead = is_ideal || ahead_bytes == 0 ? 1 : machine_.lookahead_share(ahead_bytes);

  const double kernel = shape.whole_boxes * kernel_cycles(shape);
  double memory = 0;
  double hidden = 0;
  double other = shape.kept_boxes * shape.summed_boxes * kBoxCycles;
  for (const Side side : kSides) {
    if (is_copy && side == kRhs) continue;
    const Footprint& tensor = shape.tensors[side];
    const double fetch = tensor.visits * memory_cycles(side, shape);
    const double prefetched = looks_ahead[side] ? ahead : 0;
    memory += fetch;
    // Unaided, a processor runs ahead only on a tensor that the kernel itself walks.
    hidden += fetch * std::max(prefetched, schedule_.packed[side] ? 0 : 0.6);
    if (schedule_.packed[side] || (is_copy && side == kLhs)) {
      other += tensor.visits * packing_cycles(side, shape);
    }
    if (is_ideal) continue;
    const double bytes = tensor.elements * size_of(schedule_.kernel_type(side));
    if (schedule_.packed[side]) {
      // A buffer is written and read back, and what overflows a cache goes to the next.
      const auto beyond = [&](double cache) { return std::max(0.0, 1 - cache / shape.buffer_bytes); };
      const double rate = beyond(machine_.l1 / 2.0) * kNear.byte / 2 + beyond(machine_.l2 * 0.6) * kShared.byte;
      other += tensor.visits * bytes * 2 * rate;
    } else if (!is_copy) {
      other += shape.whole_boxes * in_place_cycles(side, shape, prefetched);
    }
    if (side == kOut) {
      // Each further box of a sum reads and writes out again.
      const double beyond = std::max(0.0, 1 - machine_.l2 / 4.0 / bytes);
      other += (shape.whole_boxes - tensor.visits) * bytes * (2 * kNear.byte + beyond * kShared.byte);
    }
  }
  return kernel + memory + other - kOverlap * std::min(kernel, hidden);
}

double CostModel::lower_bound() const {
  const double serial = serial_cycles(measure(), true);
  return std::min(serial, serial / machine_.threads + kForkCycles);
}

Estimate CostModel::estimate() const {
  const Shape shape = measure();
  if (!fits(shape)) return {};
  const double serial = serial_cycles(shape, false);
  const double out_bytes = elements_[kOut] * size_of(schedule_.kernels->sum);
  const double most_parts = std::min(shape.summed_boxes, std::floor(kPartsBytes / out_bytes));
  const auto with_parts = [&](double wanted, double threads) {
    const double parts = std::max(1.0, std::min(wanted, most_parts));
    const double units = shape.kept_boxes * parts;
    const double longest = tiles_of(units, threads) * tiles_of(shape.summed_boxes, parts);
    // The last box along an axis may be smaller, and a thread that finishes early helps the others.
    const double stolen = shape.whole_boxes / threads + longest / tiles_of(units, threads) / 2;
    double cycles = serial * std::min(1.0, std::min(longest, stolen) / shape.whole_boxes);
    if (threads > 1) cycles += kForkCycles;
    if (parts > 1) cycles += 500 + parts * out_bytes * 2 * kShared.byte;
    return Estimate{cycles, true, static_cast<Index>(parts), threads > 1};
  };
  // Parts also bound the rounding error of a very long sum: no run of additions is longer than this.
  constexpr double kMaxSerialBoxes = 1024;
  const double needed = shape.summed_boxes > kMaxSerialBoxes ? std::sqrt(shape.summed_boxes) : 1;
  Estimate best = with_parts(std::floor(needed), 1);
  if (machine_.threads == 1 || serial < kForkCycles) return best;
  for (const Index parts : {Index(needed), round_up(needed, machine_.threads)}) {
    const Estimate other = with_parts(parts, machine_.threads);
    if (other.cycles < best.cycles) best = other;
  }
  return best;
}

}  // namespace einloom::cpu::contract
