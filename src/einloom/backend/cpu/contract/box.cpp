#include "einloom/backend/cpu/contract/box.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

#include "einloom/backend/cpu/contract/lookahead.h"
#include "einloom/base/memory.h"

namespace einloom::cpu::contract {
namespace {

// A tile with fewer steps ends before memory that it asked for at its start has arrived.
constexpr Index kStepsToHideMemory = 16;

Kernel kernel_of(const Schedule& schedule) {
  const Kernels& kernels = *schedule.kernels;
  if (schedule.method == Method::Tile) return kernels.tile;
  if (schedule.method == Method::Lanewise)
    return schedule.rows_share_rhs() ? kernels.shared_lanewise : kernels.lanewise;
  if (schedule.method == Method::Sum) return kernels.scaled_sum;
  return schedule.method == Method::Dot ? kernels.dot : kernels.scalar;
}

// The offset in bytes of each point of the axes that have `role`, with the first axis fastest.
std::vector<Offsets> offsets_of(const Schedule& schedule, Role role, int skipped_axes = 0) {
  const auto axes = std::span(schedule.axes).subspan(skipped_axes);
  Index count = 1;
  for (const Axis& axis : axes) count *= axis.role == role ? axis.box : 1;
  std::vector<Offsets> offsets(count);
  Index filled = 1;
  for (const Axis& axis : axes) {
    if (axis.role != role) continue;
    Offsets stride = axis.stride;
    for (const Side side : kSides) stride[side] *= size_of(schedule.kernel_type(side));
    for (Index i = filled; i < filled * axis.box; ++i) {
      for (const Side side : kSides) offsets[i][side] = offsets[i - filled][side] + stride[side];
    }
    filled *= axis.box;
  }
  return offsets;
}

// The vectors of one run. The last is shifted back to end with the run, unless it is the only one.
std::vector<Column> columns_of(const Schedule& schedule, Index run, Index first) {
  const Index lanes = schedule.kernels->lanes;
  const DType type = schedule.kernels->sum;
  const auto lanes_below = [&](Index count) {
    return (std::uint64_t{1} << count * (is_complex(type) ? 2 : 1)) - 1;
  };
  std::vector<Column> columns;
  columns.reserve(divide_up(run - first, lanes));
  for (Index next = first; next < run; next += lanes) {
    const Index start = std::max<Index>(0, std::min(next, run - lanes));
    Column column{{}, lanes_below(std::min(run, lanes)) & ~lanes_below(next - start)};
    for (const Side side : kSides) {
      // A group of narrow elements is as wide as a sum.
      const DType own = schedule.kernels->group > 1 ? type : schedule.kernel_type(side);
      column.offset[side] = schedule.has_lanes(side) ? start * size_of(own) : 0;
    }
    columns.push_back(column);
  }
  return columns;
}

bool come_in_pairs(const std::vector<Step>& steps, Index bytes) {
  for (std::size_t i = 0; i + 1 < steps.size(); i += 2) {
    if (steps[i + 1].lhs - steps[i].lhs != bytes) return false;
  }
  return steps.size() % 2 == 0;
}

Index pitch_within_fours(const std::vector<Offsets>& rows) {
  const Index pitch = rows.size() < 2 ? 0 : rows[1][kLhs] - rows[0][kLhs];
  for (std::size_t i = 2; i < rows.size(); ++i) {
    if (i % 4 != 0 && rows[i][kLhs] - rows[i - 1][kLhs] != pitch) return 0;
  }
  return pitch;
}

// An odd number of cache lines, so that rows start on a line and spread over all sets of a cache.
Index padded_row(Index length, Index width) {
  return (divide_up(length * width, kAlignment) | 1) * kAlignment / width;
}

}  // namespace

Box::Box(Schedule schedule, const Machine& machine)
    : kernels_(schedule.kernels), kernel_(kernel_of(schedule)) {
  // A box at the edge may be too short for a whole vector, which only a buffer has room for.
  if (schedule.lane_run().first < kernels_->lanes) {
    for (const Side side : {kLhs, kRhs}) schedule.packed[side] |= schedule.has_lanes(side);
  }
  schedule.packed[kLhs] |= !schedule.has_whole_groups();
  std::tie(run_, run_axes_) = schedule.lane_run();
  for (const Axis& axis : schedule.axes) steps_ *= axis.role == Role::Step ? axis.box : 1;
  for (const Side side : kSides) lookahead_[side] = lookahead_lines(schedule, side);
  for (const Side side : kSides) {
    if (schedule.packed[side]) plan_buffer(schedule, side);
  }
  if (schedule.method != Method::Copy) {
    plan_tables(schedule, machine);
  } else if (!schedule.packed[kLhs]) {
    const Index width = size_of(schedule.types[kOut]);
    std::vector<MoveLoop> loops;
    loops.reserve(schedule.axes.size());
    for (const Axis& axis : schedule.axes) {
      loops.push_back({axis.box, {axis.stride[kLhs] * width, axis.stride[kOut] * width}});
    }
    moves_[kOut] = std::make_unique<Move>(std::move(loops), width, Move::Far::Destination);
  }
}

// Lays a tensor out densely in the order of the axes, and gives the axes these strides.
void Box::plan_buffer(Schedule& schedule, Side side) {
  Buffer& buffer = buffers_[side];
  const Index own_width = size_of(schedule.types[side]);
  const Index width = size_of(schedule.kernel_type(side));
  const bool is_copy = schedule.method == Method::Copy;
  const bool is_grouped = kernels_->group > 1 && side != kOut;
  const bool has_lanes = schedule.has_lanes(side);

  std::vector<MoveLoop> loops;
  Index size = 1;
  auto axis = schedule.axes.begin();
  for (const Role role : {Role::Lane, Role::Step, Role::Row, Role::Batch}) {
    for (; axis != schedule.axes.end() && axis->role == role; ++axis) {
      const bool is_in_run = has_lanes && axis - schedule.axes.begin() < run_axes_;
      const bool is_interleaved = is_grouped && role == Role::Step;
      if (axis->stride[side] == 0 && !is_in_run && !is_interleaved && !is_copy) continue;
      const Index own = axis->stride[side] * own_width;
      const Index dense = size * own_width;
      loops.push_back({axis->box, side == kOut ? FromTo{dense, own} : FromTo{own, dense}});
      axis->stride[side] = size;
      size *= axis->box;
    }
    if (is_grouped && role == Role::Step) size = size / steps_ * round_up(steps_, kernels_->group);
    if (role != (has_lanes ? Role::Lane : Role::Step)) continue;
    if (is_grouped && has_lanes) {
      size =
          padded_row(size + (run_ < kernels_->lanes ? kernels_->lanes : 0), size_of(kernels_->sum));
    } else if (!is_copy && size * width > kUnpaddedRowBytes && run_ >= kernels_->lanes) {
      size = padded_row(size, width);
    }
    buffer.row_length = size;
  }
  moves_[side] = std::make_unique<Move>(std::move(loops), own_width,
                                        side == kOut ? Move::Far::Destination : Move::Far::Source);

  buffer.elements = size;
  buffer.conversion = schedule.conversion(side);
  Index bytes = size * width + kAlignment;  // A short run's vector reaches past the end.
  if (is_grouped && has_lanes)
    bytes += size / round_up(steps_, kernels_->group) * size_of(kernels_->sum);
  bytes = round_up(bytes, kAlignment);
  const bool is_staged = buffer.conversion.is_needed() || (is_grouped && has_lanes);
  buffer.staging = is_staged ? bytes : 0;
  buffer.total_bytes = bytes + (is_staged ? round_up(size * own_width, kAlignment) : 0);
}

void Box::plan_tables(const Schedule& schedule, const Machine& machine) {
  const bool is_dot = schedule.sums_across_lanes();
  tables_.rows = offsets_of(schedule, Role::Row);
  const std::vector<Offsets> runs = offsets_of(schedule, Role::Lane, run_axes_);
  const std::vector<Offsets> steps = is_dot ? runs : offsets_of(schedule, Role::Step);
  tables_.steps.reserve(steps.size());
  for (const Offsets& step : steps) tables_.steps.push_back({step[kLhs], step[kRhs]});
  if (is_dot) {
    tables_.whole_vectors = run_ / kernels_->lanes;
    tables_.columns = columns_of(schedule, run_, tables_.whole_vectors * kernels_->lanes);
    return;
  }
  const std::vector<Column> vectors = columns_of(schedule, run_, 0);
  tables_.columns.reserve(runs.size() * vectors.size());
  for (Offsets run : runs) {
    run[kRhs] *= kernels_->group;
    for (Column column : vectors) {
      for (const Side side : kSides) column.offset[side] += run[side];
      tables_.columns.push_back(column);
    }
  }
  if (schedule.method != Method::Tile) return;
  tables_.batches = offsets_of(schedule, Role::Batch);
  if (kernels_->group > 1) group_steps();
  tables_.row_pitch = pitch_within_fours(tables_.rows);
  tables_.has_paired_steps =
      come_in_pairs(tables_.steps, size_of(kernels_->operand) * kernels_->group);

  double out_bytes = size_of(kernels_->sum);
  for (const Axis& axis : schedule.axes) out_bytes *= axis.is_summed() ? 1 : axis.extent;
  tables_.prefetch_out = machine.is_far(out_bytes / machine.threads) && !is_packed(kOut) &&
                         lookahead_[kOut].empty() && steps_ >= kStepsToHideMemory;

  // Out is written in its own order if the columns of one tile can stay in L1 meanwhile.
  const std::vector<Offsets>& rows = tables_.rows;
  const std::vector<Column>& columns = tables_.columns;
  if (std::ssize(rows) > kernels_->tile_rows && std::ssize(columns) > kernels_->tile_columns) {
    const Index panel =
        std::ssize(tables_.steps) * kernels_->tile_columns * kernels_->vector_bytes();
    tables_.columns_outermost =
        panel <= machine.l1 / 2 && std::abs(rows[kernels_->tile_rows][kOut]) <
                                       std::abs(columns[kernels_->tile_columns].offset[kOut]);
  }
}

// A step now covers a group, and each batch of rhs starts with a row of initial sums.
void Box::group_steps() {
  const Index group_bytes = size_of(kernels_->sum);
  const Index row_bytes = buffers_[kRhs].row_length * group_bytes;
  const Index groups = divide_up(steps_, kernels_->group);
  for (Index i = 0; i < groups; ++i)
    tables_.steps[i] = {tables_.steps[i * kernels_->group].lhs, (i + 1) * row_bytes};
  tables_.steps.resize(groups);
  for (Index i = 0; i < std::ssize(tables_.batches); ++i) {
    tables_.batches[i][kRhs] = i * (groups + 1) * row_bytes;
  }
}

void Box::pack(Side side, const std::byte* from, std::byte* to) const {
  const Buffer& buffer = buffers_[side];
  const Index bytes = buffer.elements * size_of(kernels_->operand);
  std::byte* const staging = to + buffer.staging;
  // The last group of a sum is filled with zeros.
  if (steps_ % kernels_->group != 0) std::memset(staging, 0, bytes);
  // Stale bytes in lanes that don't count could be subnormal, which slows some processors.
  if (run_ < kernels_->lanes) std::memset(to + bytes, 0, kAlignment);
  (*moves_[side])(from, staging);
  if (buffer.conversion.is_needed()) buffer.conversion(staging, to, buffer.elements);

  if (side == kRhs && kernels_->interleave_rhs != nullptr) {
    const Index batch_bytes = bytes / std::ssize(tables_.batches);
    for (Index i = 0; i < std::ssize(tables_.batches); ++i) {
      kernels_->interleave_rhs(staging + i * batch_bytes, to + tables_.batches[i][kRhs],
                               round_up(steps_, kernels_->group), buffer.row_length);
    }
  }
}

void Box::unpack(std::byte* from, std::byte* to) const {
  const Buffer& buffer = buffers_[kOut];
  if (buffer.conversion.is_needed())
    buffer.conversion(from, from + buffer.staging, buffer.elements);
  (*moves_[kOut])(from + buffer.staging, to);
}

void Box::copy(const std::byte* from, std::byte* buffer, std::byte* to) const {
  if (is_packed(kLhs)) {
    std::byte* const staging = buffer + buffers_[kLhs].staging;
    (*moves_[kLhs])(from, staging);
    buffers_[kLhs].conversion(staging, buffer, buffers_[kLhs].elements);
    from = buffer;
  }
  (*moves_[kOut])(from, to);
}

}  // namespace einloom::cpu::contract
