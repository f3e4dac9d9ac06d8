#include "einloom/backend/cpu/contract/grid.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "einloom/backend/cpu/contract/box.h"
#include "einloom/backend/cpu/threads.h"
#include "einloom/base/box.h"
#include "einloom/base/chore.h"
#include "einloom/base/interrupt.h"
#include "einloom/base/memory.h"

namespace einloom::cpu::contract {
namespace {

// Enough for a thread that starts late or is interrupted to be helped by the others.
constexpr Index kTasksPerThread = 8;
constexpr Index kHugePageBytes = 2 << 20;

// A thread's buffer for one tensor, and which box of which run it holds.
struct Scratch {
  struct Contents {
    std::uint64_t run = 0;
    const std::byte* source = nullptr;
    unsigned shape = 0;
    bool operator==(const Contents&) const = default;
  };

  std::byte* reserve(Index bytes, bool wants_huge_page) {
    if (bytes > capacity) {
      const bool is_huge = wants_huge_page && bytes > kHugePageBytes / 16;
      const Index rounded = round_up(bytes, is_huge ? kHugePageBytes : 16 << 10);
      block = allocate(rounded, "a contraction's buffers");
      capacity = rounded;
      contents = {};
    }
    return block.get();
  }

  Block block;
  Index capacity = 0;
  Contents contents;
};
thread_local std::array<Scratch, 3> scratch_of_thread;

// Where a box starts, in bytes, and along which axes it is the smaller last one.
struct Place {
  Offsets offset{};
  unsigned shape = 0;
};

// The boxes along some of the axes, with the first axis fastest.
class BoxRange {
 public:
  void add(Index count, Offsets stride, unsigned shape_bit) {
    axes_.push_back({count, stride, shape_bit});
    size_ *= count;
  }
  Index size() const { return size_; }

  Place locate(Index index, Place place) const {
    for (const auto& [count, stride, shape_bit] : axes_) {
      const Index position = index % count;
      index /= count;
      for (const Side side : kSides) place.offset[side] += position * stride[side];
      if (position == count - 1) place.shape |= shape_bit;
    }
    return place;
  }

 private:
  struct BoxAxis {
    Index count;
    Offsets stride;
    unsigned shape_bit;
  };
  std::vector<BoxAxis> axes_;
  Index size_ = 1;
};

class Grid final : public Stage {
 public:
  // With several parts, part i is written `i * part_bytes` into out.
  Grid(Schedule schedule, const Machine& machine, Index part_bytes)
      : schedule_(std::move(schedule)), machine_(machine), part_bytes_(part_bytes) {
    // Rows come first, so that a packed box of rhs serves several boxes in turn.
    std::vector<const Axis*> order;
    for (const Axis& axis : schedule_.axes) {
      if (axis.box < axis.extent) order.push_back(&axis);
    }
    std::ranges::stable_partition(order, [&](const Axis* axis) {
      return axis->role == Role::Row && axis->stride[kRhs] == 0;
    });
    for (const Axis* axis : order) {
      unsigned shape_bit = 0;
      if (axis->extent % axis->box != 0) {
        shape_bit = 1U << ragged_axes_.size();
        ragged_axes_.push_back(axis - schedule_.axes.data());
      }
      Offsets stride{};
      for (const Side side : kSides) {
        stride[side] = axis->stride[side] * axis->box * size_of(schedule_.types[side]);
        if (axis->stride[side] != 0 || axis->role != Role::Row) shape_bits_[side] |= shape_bit;
      }
      (axis->is_summed() ? summed_ : kept_).add(axis->box_count(), stride, shape_bit);
    }
    boxes_ = std::vector<std::atomic<const Box*>>(1U << ragged_axes_.size());
  }

  ~Grid() override {
    for (const auto& box : boxes_) delete box.load();
  }

  void run(const std::byte* lhs, const std::byte* rhs, std::byte* out) const override {
    static std::atomic<std::uint64_t> runs = 0;
    const Addresses at{schedule_.swapped ? rhs : lhs, schedule_.swapped ? lhs : rhs, out};
    const std::uint64_t run = ++runs;
    const Index units = kept_.size() * schedule_.pacing.parts;
    const Index tasks =
        schedule_.pacing.is_parallel ? std::min(units, thread_count() * kTasksPerThread) : 1;
    parallel_for(tasks, [&](Index task) {
      const auto [begin, end] = split_interval({0, units}, tasks, task);
      run_units(at, begin, end, run);
    });
  }

 private:
  // Tables are made on first use. Threads that race here make equal ones, and keep the first.
  const Box& box_of(unsigned shape) const {
    const Box* known = boxes_[shape].load(std::memory_order_acquire);
    if (known != nullptr) return *known;
    Schedule edge = schedule_;
    for (std::size_t bit = 0; bit < ragged_axes_.size(); ++bit) {
      Axis& axis = edge.axes[ragged_axes_[bit]];
      if ((shape >> bit & 1) != 0) axis.box = axis.extent % axis.box;
    }
    auto box = std::make_unique<const Box>(std::move(edge), machine_);
    return boxes_[shape].compare_exchange_strong(known, box.get()) ? *box.release() : *known;
  }

  // A unit is one part of the sums in one box of out.
  struct Cursor {
    Index unit;
    Index begin;  // The unit's summed boxes.
    Index end;
    Index summed_box;
    Place corner;
    Place place;
  };

  Cursor start_of(Index unit) const {
    const Index part = unit / kept_.size();
    const auto [begin, end] = split_interval({0, summed_.size()}, schedule_.pacing.parts, part);
    const Place corner = kept_.locate(unit % kept_.size(), {{0, 0, part * part_bytes_}});
    return {unit, begin, end, begin, corner, summed_.locate(begin, corner)};
  }

  Cursor after(Cursor cursor) const {
    if (++cursor.summed_box == cursor.end) return start_of(cursor.unit + 1);
    cursor.place = summed_.locate(cursor.summed_box, cursor.corner);
    return cursor;
  }

  // The lookahead crosses into the next task, which the same thread usually takes.
  void run_units(Addresses at, Index begin, Index end, std::uint64_t run) const {
    const std::array<const std::byte*, 3> starts{at.lhs, at.rhs, at.out};
    for (Cursor here = start_of(begin); here.unit < end;) {
      check_interrupt();
      Chore::attend();
      const Cursor next = after(here);
      Work work{{at.lhs + here.place.offset[kLhs], at.rhs + here.place.offset[kRhs],
                 at.out + here.place.offset[kOut]},
                here.summed_box > here.begin};
      for (const Side side : kSides) {
        const Index offset = next.place.offset[side];
        if (offset == here.place.offset[side] || next.begin == summed_.size()) continue;
        work.lookahead[side] = {starts[side] + offset, box_of(next.place.shape).lookahead(side)};
      }
      run_box(work, here.place.shape, next.unit != here.unit, run);
      here = next;
    }
  }

  void run_box(Work& work, unsigned shape, bool finishes_sums, std::uint64_t run) const {
    std::array<Scratch, 3>& scratch = scratch_of_thread;
    const Box& box = box_of(shape);
    // The lines of a huge page spread evenly over L2, where rhs must stay. Many threads can't
    // afford one each.
    const auto buffer = [&](Side side) {
      return scratch[side].reserve(box.buffer_bytes(side), side == kRhs && machine_.threads <= 4);
    };
    std::byte* const out = work.at.out;
    if (schedule_.method == Method::Copy) {
      scratch[kLhs].contents = {};
      return box.copy(work.at.lhs, buffer(kLhs), out);
    }
    for (const Side side : {kLhs, kRhs}) {
      if (!box.is_packed(side)) continue;
      const std::byte*& operand = side == kLhs ? work.at.lhs : work.at.rhs;
      const Scratch::Contents wanted{run, operand, shape & shape_bits_[side]};
      std::byte* const packed = buffer(side);
      if (scratch[side].contents != wanted) box.pack(side, operand, packed);
      scratch[side].contents = wanted;
      operand = packed;
    }
    if (box.is_packed(kOut)) work.at.out = buffer(kOut);
    box.multiply(work);
    if (box.is_packed(kOut) && finishes_sums) box.unpack(work.at.out, out);
  }

  Schedule schedule_;
  Machine machine_;
  Index part_bytes_;
  BoxRange kept_;
  BoxRange summed_;
  std::vector<Index> ragged_axes_;
  std::array<unsigned, 3> shape_bits_{};  // Those that can change how a tensor is packed.
  mutable std::vector<std::atomic<const Box*>> boxes_;
};

// Computes the parts of each sum into memory of their own, and then adds them.
class SumOfParts final : public Stage {
 public:
  SumOfParts(Schedule schedule, const Machine& machine) {
    const DType sum = schedule.kernels->sum;
    std::vector<Loop> dense(schedule.axes.begin(), schedule.axes.end());
    const Index part_bytes = round_up(make_dense(dense, kOut) * size_of(sum), kAlignment);
    bytes_ = schedule.pacing.parts * part_bytes;

    // Integers wrap to the accumulator's width, and bools become zero or one, as they are added.
    Contraction total{{{schedule.pacing.parts, part_bytes / size_of(sum), 0, 0}},
                      sum,
                      std::nullopt,
                      schedule.accumulator,
                      schedule.types[kOut]};
    for (std::size_t i = 0; i < dense.size(); ++i) {
      Axis& axis = schedule.axes[i];
      if (axis.is_summed()) continue;
      total.loops.push_back({axis.extent, dense[i].stride[kOut], 0, axis.stride[kOut]});
      axis.stride[kOut] = dense[i].stride[kOut];
    }
    total_ = std::make_unique<ContractionPlan>(total);
    schedule.types[kOut] = sum;
    schedule.converts[kOut] = false;
    parts_ = std::make_unique<Grid>(std::move(schedule), machine, part_bytes);
  }

  void run(const std::byte* lhs, const std::byte* rhs, std::byte* out) const override {
    const Block parts = allocate(bytes_, "the parts of a long sum");
    parts_->run(lhs, rhs, parts.get());
    total_->run(parts.get(), nullptr, out);
  }

 private:
  Index bytes_;
  std::unique_ptr<Grid> parts_;
  std::unique_ptr<ContractionPlan> total_;
};

// One box with nothing to pack: all that a tiny contraction pays for is its kernel.
class SingleBox final : public Stage {
 public:
  SingleBox(const Schedule& schedule, const Machine& machine)
      : box_(schedule, machine), swapped_(schedule.swapped) {}

  void run(const std::byte* lhs, const std::byte* rhs, std::byte* out) const override {
    box_.multiply({{swapped_ ? rhs : lhs, swapped_ ? lhs : rhs, out}});
  }

 private:
  Box box_;
  bool swapped_;
};

}  // namespace

std::unique_ptr<Stage> make_grid(Schedule schedule, const Machine& machine) {
  if (schedule.pacing.parts > 1) return std::make_unique<SumOfParts>(std::move(schedule), machine);
  if (schedule.method != Method::Copy && schedule.packed == std::array<bool, 3>{} &&
      std::ranges::all_of(schedule.axes,
                          [](const Axis& axis) { return axis.box == axis.extent; })) {
    return std::make_unique<SingleBox>(schedule, machine);
  }
  return std::make_unique<Grid>(std::move(schedule), machine, 0);
}

}  // namespace einloom::cpu::contract
