// Costs are cycles of one core, and need only rank schedules. The small numbers in the formulas
// were fitted to the times of about 3,800 schedules of 250 equations, most of them random, on
// AVX-512.

#include "einloom/backend/cpu/contract/cost.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>

#include "einloom/backend/cpu/contract/move.h"

namespace einloom::cpu::contract {
namespace {

// Limits on a box. They keep its tables small, and make every long sum a sum of short ones.
constexpr double kMaxSteps = 1024;
constexpr double kMaxRows = 2048;
constexpr double kMaxVectors = 1024;
constexpr double kMaxBatches = 256;
// Beyond this many boxes a sum is cut into parts, so that its rounding error stays small.
constexpr double kMaxSerialBoxes = 1024;
// For the buffers of all threads together, and for the parts of a sum.
constexpr double kBufferBytes = 8 << 20;
constexpr double kPartsBytes = 4 << 20;

constexpr double kBoxCycles = 140;
constexpr double kMoveCycles = 37;
constexpr double kPrefetchCycles = 0.61;
// To start threads that are still awake from the last call, and to wait for them.
constexpr double kForkCycles = 5000;

// What it costs to bring a tensor to the core: for each byte, for each run, and for each line that
// a tile waits for because nothing asked for it earlier.
struct Level {
  double byte;
  double run;
  double miss;
};
constexpr Level kNear{0.018, 0.93, 0};
constexpr Level kShared{0.025, 5, 2.9};
constexpr Level kMemory{0.11, 13, 17};
// A processor prefetches this many runs at once, and reaches full speed this far into each.
constexpr double kStreams = 16;
constexpr double kRampBytes = 2048;
// How well arithmetic and prefetched memory hide each other.
constexpr double kOverlap = 1.4;

double tiles_of(double count, double size) { return static_cast<double>(divide_up(count, size)); }

// The share of `bytes` that a cache cannot hold.
double beyond(double cache, double bytes) { return bytes <= cache ? 0 : 1 - cache / bytes; }

class Model {
 public:
  Model(const Schedule& schedule, const BoxShape& shape, const Machine& machine)
      : schedule_(schedule), kernels_(*schedule.kernels), shape_(shape), machine_(machine) {
    // With fewer rows than a tile there is too little arithmetic to fetch behind.
    const bool has_time = shape[Role::Row] >= kernels_.tile_rows;
    double bytes = 0;
    for (const Side side : kSides) {
      const Footprint& tensor = shape.tensors[side];
      lookahead_[side] = is_tile() && memory_matters() &&
                         Machine::is_uncached(tensor.tensor_bytes) &&
                         (side == kOut || has_time || !is_predictable(side));
      bytes += lookahead_[side] * tensor.runs * tensor.run_bytes;
    }
    // The next box shares L2 with this one and with buffers. A small share would not repay its
    // table.
    const double share = bytes == 0 ? 0 : std::min(1.0, machine.l2 / 7.3 / bytes);
    for (float& part : lookahead_) part *= share < 0.25 ? 0 : share;
  }

  const std::array<float, 3>& lookahead() const { return lookahead_; }

  bool fits() const {
    const double buffers = std::min(kBufferBytes / machine_.threads, 2.0 * machine_.l2);
    if (shape_.buffer_bytes > buffers) return false;
    if (!schedule_.packed[kLhs] && !schedule_.has_whole_groups()) return false;
    if (is_copy()) return kernel_bytes(kOut) <= machine_.l2 / 8.0;
    // An operand that is read more than once in a box must stay in L2 meanwhile.
    const auto stays = [&](Side side) {
      const double products = shape_[Role::Lane] * shape_[Role::Step] * shape_[Role::Row];
      const bool is_reused = is_tile() ? side == kRhs && shape_[Role::Row] > kernels_.tile_rows
                                       : shape_.tensors[side].elements < products;
      return !is_reused || kernel_bytes(side) <= machine_.l2 / 2.0 * shape_[Role::Batch];
    };
    return shape_[Role::Step] <= kMaxSteps * kernels_.group && shape_[Role::Row] <= kMaxRows &&
           shape_.vectors <= kMaxVectors && shape_[Role::Batch] <= kMaxBatches && stays(kLhs) &&
           stays(kRhs);
  }

  // The ideal ignores what a box loses by being too large.
  double serial_cycles(bool is_ideal) const {
    const double boxes = shape_.kept_boxes * shape_.summed_boxes;
    // A smaller box at an edge is less efficient.
    const double kernel =
        (shape_.whole_boxes + (boxes - shape_.whole_boxes) * 0.4) * kernel_cycles(is_ideal);
    double total = kernel + boxes * kBoxCycles;
    double prefetched = 0;
    for (const Side side : kSides) {
      if (is_copy() && side == kRhs) continue;
      const double visits = shape_.tensors[side].visits;
      const double fetch = visits * memory_cycles(side);
      // Unaided, a processor runs ahead only on a tensor that the kernel itself walks.
      const double unaided = schedule_.packed[side] ? 0 : 0.17;
      prefetched += fetch * (is_ideal ? 1 : std::max<double>(lookahead_[side], unaided));
      total += fetch + (is_ideal ? 0 : overflow_cycles(side));
      if (schedule_.packed[side] || (is_copy() && side == kLhs))
        total += visits * move_cycles(side);
    }
    return total - kOverlap * kernel * prefetched / (kernel + prefetched + 1);
  }

 private:
  bool is_tile() const { return schedule_.method == Method::Tile; }
  bool is_copy() const { return schedule_.method == Method::Copy; }

  // Otherwise large boxes, which reuse more, beat the small ones that can be fetched ahead.
  bool memory_matters() const {
    double products = shape_.whole_boxes;
    for (const double size : shape_.sizes) products *= size;
    double bytes = 0;
    for (const Footprint& tensor : shape_.tensors) bytes += tensor.tensor_bytes;
    return 12 * bytes * kMemory.byte * kernels_.lanes * kernels_.group > products * kernels_.cycles;
  }

  double kernel_bytes(Side side) const {
    return shape_.tensors[side].elements * size_of(schedule_.kernel_type(side));
  }

  Level level_of(Side side) const {
    const double bytes = shape_.tensors[side].tensor_bytes;
    return Machine::is_uncached(bytes) ? kMemory : machine_.is_far(bytes) ? kShared : kNear;
  }

  // Whether the processor foresees the reads of an operand. A tile reads whole lines of rhs, and so
  // has many on their way at once even if it doesn't.
  bool is_predictable(Side side) const {
    const Footprint& tensor = shape_.tensors[side];
    return tensor.run_bytes >= kRampBytes / 4 &&
           (schedule_.packed[side] || side == kRhs || tensor.streams <= kStreams);
  }

  double kernel_cycles(bool is_ideal) const {
    const double rows = shape_[Role::Row];
    const double steps = tiles_of(shape_[Role::Step], kernels_.group);
    const double runs = shape_[Role::Lane] / shape_.run;
    const double one_load = 0.4 + kernels_.cycles;
    const double two_loads = 2.2 + kernels_.cycles;
    switch (schedule_.method) {
      case Method::Tile:
        return shape_[Role::Batch] * (tile_cycles(rows, steps, is_ideal) + 7.6);
      case Method::Lanewise:
        if (schedule_.rows_share_rhs())
          return rows * (shape_.vectors * (steps * (two_loads - 0.7) + 3.2) + 5.3);
        return rows * (shape_.vectors * (steps * two_loads + 3.2) + 5.3);
      case Method::Dot:
        return rows * (shape_.vectors * two_loads + runs + 3.3);
      case Method::Sum:
        return rows * (shape_.vectors * one_load + runs + 4.9);
      case Method::Scalar:
        return rows * (steps * (steps > 16 ? 2.5 : 1.2) * (is_complex(kernels_.sum) ? 2 : 1) + 2);
      case Method::Copy:
        break;
    }
    return 0;
  }

  // A step is bound by arithmetic, by loads, or in a long sum by an addition's latency.
  double tile_cycles(double rows, double steps, bool is_ideal) const {
    const double row_tiles = tiles_of(rows, kernels_.tile_rows);
    const double column_tiles = tiles_of(shape_.vectors, kernels_.tile_columns);
    const double height = rows / row_tiles;
    const double width = shape_.vectors / column_tiles;
    const double reread =
        is_ideal || row_tiles == 1 ? 0 : shape_.vectors * steps * kernels_.vector_bytes();
    const double loads =
        std::max((height + width + 1) / 2, reread > machine_.l1 / 2.0 ? 2 * width : 0);
    const double latency = std::min(4.0, 1 + steps / 16);
    // Loads never hide entirely, least of all from an L2 that a neighbouring thread also fills.
    const double exposed = loads / 2.7 + width * beyond(machine_.l2 / 4.0, reread) / 7;
    const double step = std::max({height * width * kernels_.cycles, loads, latency}) + exposed;
    return row_tiles * column_tiles * (steps * step + 20 + height * (0.81 + width * 1));
  }

  // The elements that are contiguous both in a tensor and in its buffer, whose order is the axes'.
  double shared_run(Side side) const {
    double run = 1;
    for (const Axis& axis : schedule_.axes) {
      if (axis.stride[side] == 0 || axis.box == 1) continue;
      if (axis.stride[side] != run) break;
      run *= axis.box;
    }
    const double row = shape_[schedule_.has_lanes(side) ? Role::Lane : Role::Step];
    return !is_copy() && row * shape_.tensors[side].width > kUnpaddedRowBytes ? std::min(run, row)
                                                                              : run;
  }

  // To pack or unpack one box that is in cache.
  double move_cycles(Side side) const {
    const Footprint& tensor = shape_.tensors[side];
    const double shared = shared_run(side);
    const Axis* first = nullptr;
    bool has_unit_stride = false;
    for (const Axis& axis : schedule_.axes) {
      if (axis.stride[side] == 0 || axis.box == 1) continue;
      if (first == nullptr) first = &axis;
      has_unit_stride |= axis.stride[side] == 1;
    }
    double each = 1 / shared + tensor.width / 24;
    if (shared == 1 && has_unit_stride) {
      // The tensor is contiguous across the loops that come before the buffer's first.
      const double across =
          std::min<double>(tensor.elements / tensor.runs, std::abs(first->stride[side]));
      const double along = tensor.elements / across;
      const double block = Move::kBlockBytes / tensor.width;
      if (block > 1 && across >= block && along >= block) {
        // Blocks are read and vectors are written, and the last of each overlaps the one before.
        const double read = side == kOut ? along : across;
        const double written = tensor.elements / read;
        const double lanes = std::bit_floor(static_cast<unsigned>(std::min(16.0, written)));
        const double overlap =
            tiles_of(read, block) * block * tiles_of(written, lanes) * lanes / tensor.elements;
        each = (0.15 + tensor.width / 35 + 1 / lanes) * overlap;
      } else if (across <= 3 && first->box >= Move::kInterleavedLength) {
        each = 0.26;
      }
    }
    if (schedule_.converts[side] || (kernels_.group > 1 && side == kRhs)) each += 0.1;
    return kMoveCycles + tensor.elements * each;
  }

  // For one visit to one box.
  double memory_cycles(Side side) const {
    const Footprint& tensor = shape_.tensors[side];
    const Level level = level_of(side);
    const double share = side == kOut ? 0.6 : 1;  // Nothing waits for a write.
    const double ramp = std::min(tensor.run_bytes, kRampBytes) * 0.22;
    return share * tensor.runs *
           (level.run + (tensor.run_bytes + kLineBytes / 2 + ramp) * level.byte);
  }

  // What all the boxes lose where one tensor's share of them doesn't suit the caches.
  double overflow_cycles(Side side) const {
    const Footprint& tensor = shape_.tensors[side];
    const double bytes = kernel_bytes(side);
    double cycles = tensor.visits * lookahead_[side] * tensor.runs *
                    (tensor.run_bytes / kLineBytes + 1) * kPrefetchCycles;
    if (schedule_.packed[side]) {
      // A buffer is written and read back, and what overflows a cache goes to the next.
      cycles += tensor.visits * bytes *
                (beyond(machine_.l1 / 2.0, shape_.buffer_bytes) * kNear.byte +
                 beyond(machine_.l2 * 0.19, shape_.buffer_bytes) * kShared.byte * 1.6);
    } else if (side != kOut && !is_copy()) {
      cycles += shape_.whole_boxes * in_place_cycles(side);
    }
    if (side != kOut) return cycles;
    if (!schedule_.packed[side] && !is_copy() && tensor.runs > kStreams) {
      const double lines = tensor.runs * (tensor.run_bytes / kLineBytes + 1);
      cycles += tensor.visits * lines * (1 - lookahead_[side]) * level_of(side).miss * 0.076;
    }
    // Each further box of a sum reads and writes out again.
    const double rate = 3.7 * kNear.byte + beyond(machine_.l2 / 4.0, bytes) * level_of(side).byte;
    return cycles + (shape_.whole_boxes - tensor.visits) * bytes * rate;
  }

  // What a kernel loses in one box by walking an operand that has not been packed.
  double in_place_cycles(Side side) const {
    const Footprint& tensor = shape_.tensors[side];
    const double lines = tensor.runs * tiles_of(tensor.run_bytes, kLineBytes);
    const double misses = lines * (1 - lookahead_[side]) * level_of(side).miss;
    const bool is_broadcast = is_tile() && side == kLhs;
    double cycles = is_broadcast && !is_predictable(side) ? misses : 0;
    if (tensor.streams <= kStreams) return cycles;
    if (!is_broadcast) cycles += misses / 9.4;
    // Lines that share a few sets of L1, or that overflow it, are fetched at every use.
    const double rows =
        is_tile() ? tiles_of(shape_[Role::Row], kernels_.tile_rows) : shape_[Role::Row];
    const double columns =
        is_tile() ? tiles_of(shape_.vectors, kernels_.tile_columns) : shape_.vectors;
    const double uses = shape_[Role::Batch] * shape_[Role::Step] * rows * columns;
    const double each = tensor.aliases ? 3.6 : beyond(machine_.l1 / 2.0, lines * kLineBytes);
    return cycles + uses * each * (is_broadcast || rows > 1 ? 1 : 0.2);
  }

  const Schedule& schedule_;
  const Kernels& kernels_;
  const BoxShape& shape_;
  const Machine& machine_;
  std::array<float, 3> lookahead_{};
};

}  // namespace

double lower_bound(const Schedule& schedule, const BoxShape& shape, const Machine& machine) {
  const double serial = Model(schedule, shape, machine).serial_cycles(true);
  return std::min(serial, serial / machine.threads + kForkCycles);
}

std::optional<Pacing> estimate(const Schedule& schedule, const BoxShape& shape,
                               const Machine& machine) {
  const Model model(schedule, shape, machine);
  if (!model.fits()) return std::nullopt;
  const double serial = model.serial_cycles(false);
  const Footprint& out = shape.tensors[kOut];
  const double part_bytes = out.tensor_bytes / out.width * size_of(schedule.kernels->sum);
  const double most_parts = std::clamp(kPartsBytes / part_bytes, 1.0, shape.summed_boxes);
  const auto paced = [&](Index parts, double threads) {
    parts = std::min<Index>(parts, most_parts);
    const double unit = tiles_of(shape.summed_boxes, parts);
    // The last box along an axis may be smaller, and a thread that finishes early helps the others.
    const double longest = std::min(tiles_of(shape.kept_boxes * parts, threads) * unit,
                                    shape.whole_boxes / threads + unit / 2);
    double cycles =
        threads == 1 ? serial : serial * std::min(1.0, longest / shape.whole_boxes) + kForkCycles;
    if (parts > 1) cycles += 580 + parts * part_bytes * 3.9 * kShared.byte;
    return Pacing{cycles, parts, threads > 1, model.lookahead()};
  };
  const Index needed = shape.summed_boxes > kMaxSerialBoxes ? std::sqrt(shape.summed_boxes) : 1;
  Pacing best = paced(needed, 1);
  if (machine.threads == 1 || serial < kForkCycles) return best;
  const Index to_fill_threads = tiles_of(machine.threads, shape.kept_boxes);
  for (const Index parts :
       {needed, round_up(needed, to_fill_threads > 1 ? to_fill_threads : machine.threads)}) {
    const Pacing other = paced(parts, machine.threads);
    if (other.cycles < best.cycles) best = other;
  }
  return best;
}

}  // namespace einloom::cpu::contract
