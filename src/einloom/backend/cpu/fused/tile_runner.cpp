#include "einloom/backend/cpu/fused/tile_runner.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "einloom/base/interrupt.h"
#include "einloom/base/memory.h"

namespace einloom::cpu::fused {
namespace {

constexpr int kTile = static_cast<int>(Span::Tile);
constexpr int kAllRows = static_cast<int>(Span::AllRows);
/// Sums of up to this many tiles are accurate enough without a second level.
constexpr Index kShortestBlock = 32;

/// Each thread keeps its largest block, so only its first few calls allocate.
std::byte* thread_scratch(Index bytes) {
  thread_local struct {
    Block block;
    Index bytes = 0;
  } scratch;
  if (scratch.bytes < bytes) scratch = {allocate(2 * bytes, "a fused loop's registers"), 2 * bytes};
  return scratch.block.get();
}

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

TileStrides resolved(TileStrides strides, Index columns) {
  return {strides.row == kPacked ? columns : strides.row, strides.column};
}

Index saved_bytes(const Tiling& tiling, const Reduction& reduction) {
  const Index count = (tiling.rows.reduced ? 1 : tiling.rows.size) *
                      (tiling.columns.reduced ? 1 : tiling.columns.size);
  return round_up(count * reduction.element_bytes, kAlignment);
}

}  // namespace

TileRunner::TileRunner(const TileProgram& program, std::span<void* const> inputs,
                       std::span<void* const> outputs, Index first, Lookahead lookahead)
    : program_(program), lookahead_(lookahead) {
  const Tiling& tiling = program.tiling;
  const Index slot_count = std::ssize(program.slots);
  const Index depth = std::ssize(tiling.grid);
  std::byte* scratch =
      thread_scratch(program.register_bytes + (slot_count + depth) * sizeof(Index));
  coordinates_ = reinterpret_cast<Index*>(scratch + program.register_bytes);
  slots_ = reinterpret_cast<std::uintptr_t*>(coordinates_ + depth);
  for (Index d = depth - 1; d >= 0; --d) {
    coordinates_[d] = first % tiling.grid[d].count;
    first /= tiling.grid[d].count;
  }
  for (Index i = 0; i < slot_count; ++i) {
    const Slot& slot = program.slots[i];
    std::uintptr_t address = slot.where;
    if (slot.kind == Slot::Kind::Input) address = address_of(inputs[slot.where]);
    if (slot.kind == Slot::Kind::Output) address = address_of(outputs[slot.where]);
    if (slot.kind == Slot::Kind::Constant) address += address_of(program.constants.data());
    if (slot.kind >= Slot::Kind::Register) address += address_of(scratch);
    for (Index d = 0; d < depth && !slot.strides.empty(); ++d) {
      const GridLoop& loop = tiling.grid[d];
      address += coordinates_[d] * loop.step * slot.strides[loop.axis] * slot.element_bytes;
    }
    slots_[i] = address;
  }
  sizes_ = {{{1, 1}, {1, kUniformCopies}, {1, tiling.points()}, {tiling.rows.size, 0}, {0, 0}}};
  measure_tile();
}

TileRunner::~TileRunner() {
  if (program_.streams) hwy::FlushStream();
}

inline std::byte* TileRunner::at(int slot) const {
  // Slots are integers because they also hold positions, and step outside arrays between tiles.
  return reinterpret_cast<std::byte*>(slots_[slot]);  // NOLINT(performance-no-int-to-ptr)
}

inline void TileRunner::measure_tile() {
  const Tiling& tiling = program_.tiling;
  const auto size_of_side = [&](const TileSide& side) {
    const int loop = side.grid_loop;
    return loop >= 0 && coordinates_[loop] + 1 < tiling.grid[loop].count ? side.size
                                                                         : side.last_size;
  };
  sizes_[kTile] = {size_of_side(tiling.rows), size_of_side(tiling.columns)};
  sizes_[kAllRows].columns = sizes_[kTile].columns;
}

/// Returns the first instruction whose value changes.
inline int TileRunner::step_grid() {
  const std::vector<GridLoop>& grid = program_.tiling.grid;
  std::size_t depth = grid.size() - 1;
  while (++coordinates_[depth] == grid[depth].count) coordinates_[depth--] = 0;
  for (const MovingSlot& move : program_.moves[depth]) slots_[move.slot] += move.bytes;
  measure_tile();
  return program_.first_instruction[depth];
}

inline int TileRunner::next_tile() { return std::exchange(started_, true) ? step_grid() : 0; }

void TileRunner::run_next_tile() {
  const int first = next_tile();
  if (program_.tiling.columns.reduced) lookahead_.burst();
  for (const Instruction& instruction : std::span(program_.instructions).subspan(first)) {
    const auto [rows, columns] = sizes_[static_cast<int>(instruction.span)];
    const auto& [a, b, c] = instruction.in;
    std::byte* out = at(instruction.out);
    if (instruction.is_long()) lookahead_.burst();
    if (!instruction.links.empty()) {
      instruction.chain(instruction.links, slots_, rows * columns);
    } else if (instruction.map != nullptr) {
      instruction.map(out, at(a), at(b), at(c), rows * columns, instruction.uniform);
    } else if (instruction.copy != nullptr) {
      instruction.copy(out, resolved(instruction.out_strides, columns), at(a),
                       resolved(instruction.in_strides, columns), rows, columns);
    } else {
      instruction.position(out, slots_[a], instruction.in_strides, rows, columns);
    }
  }
}

void TileRunner::map(Index tiles) {
  for (Index i = 0; i < tiles; ++i) run_next_tile();
}

inline TileRunner::Size TileRunner::totals_size() const {
  return {program_.tiling.rows.reduced ? 1 : sizes_[kTile].rows,
          program_.tiling.columns.reduced ? 1 : sizes_[kTile].columns};
}

/// Reduced rows whose columns are kept stay apart until the end, so that whole tiles accumulate.
inline Index TileRunner::accumulated_count() const {
  const Tiling& tiling = program_.tiling;
  const auto [rows, columns] = totals_size();
  return (tiling.rows.reduced && !tiling.columns.reduced ? tiling.rows.size : rows) * columns;
}

void TileRunner::clear(int Reduction::* totals, Index count) {
  for (const Reduction& reduction : program_.reductions) {
    reduction.copy(at(reduction.*totals), {0, 1}, at(reduction.identity), {}, 1, count);
  }
}

void TileRunner::accumulate(int Reduction::* into, int Reduction::* from, Index count) {
  for (const Reduction& reduction : program_.reductions) {
    std::byte* totals = at(reduction.*into);
    reduction.combine(totals, totals, at(reduction.*from), nullptr, count, 0);
  }
}

/// Where tiles are single rows that lie in memory, adds to a block's totals as many of them as can
/// be taken several at a time. Returns how many that was.
Index TileRunner::fold_rows(Index tiles) {
  const Reduction& reduction = program_.reductions[0];
  if (reduction.fold_rows == nullptr) return 0;
  Index done = 0;
  for (; done + kFoldedRows <= tiles; done += kFoldedRows) {
    std::array<const void*, kFoldedRows> rows;
    for (const void*& row : rows) {
      next_tile();
      row = at(reduction.folded);
    }
    reduction.fold_rows(at(reduction.block_totals), rows.data(), sizes_[kTile].columns);
  }
  return done;
}

inline void TileRunner::reduce_tile(const Reduction& reduction, int into) {
  Size size = sizes_[kTile];
  const bool is_packed = reduction.row_stride == kPacked;
  const bool is_whole = program_.tiling.rows.reduced;
  if (is_whole && is_packed) size = {1, size.rows * size.columns};
  if (reduction.has_partial_sums) size = {1, kUniformCopies};
  std::byte* const totals = at(into);
  reduction.reduce_rows(totals, at(reduction.value),
                        is_packed ? size.columns : reduction.row_stride, size.rows, size.columns);
  if (is_whole && size.rows > 1) reduction.reduce_totals(totals, totals, size.rows, 1, size.rows);
}

void TileRunner::reduce(Index tiles) {
  const bool by_rows = program_.tiling.columns.reduced;
  // Two levels of equal length give the least rounding error.
  const bool blocked = tiles > kShortestBlock;
  const Index block =
      blocked ? std::max(kShortestBlock, round_up(std::lround(std::sqrt(tiles)), kFoldedRows))
              : tiles;
  for (Index start = 0; start < tiles; start += block) {
    if (blocked) check_interrupt();  // No memory bounds the length of a reduction.
    const Index count = std::min(block, tiles - start);
    if (!by_rows) clear(&Reduction::block_totals, program_.tiling.points());
    for (Index i = by_rows ? 0 : fold_rows(count); i < count; ++i) {
      run_next_tile();
      if (!by_rows) continue;
      const auto into = i == 0 ? &Reduction::block_totals : &Reduction::row_totals;
      for (const Reduction& reduction : program_.reductions)
        reduce_tile(reduction, reduction.*into);
      if (i > 0) accumulate(&Reduction::block_totals, into, totals_size().rows);
    }
    if (blocked && start == 0) clear(&Reduction::totals, accumulated_count());
    if (blocked) accumulate(&Reduction::totals, &Reduction::block_totals, accumulated_count());
  }
  totals_ = blocked ? &Reduction::totals : &Reduction::block_totals;

  if (by_rows || !program_.tiling.rows.reduced) return;
  const Index columns = sizes_[kTile].columns;
  for (const Reduction& reduction : program_.reductions) {
    std::byte* totals = at(reduction.*totals_);
    for (Index rows = program_.tiling.rows.size; rows > 1; rows -= rows / 2) {
      const std::byte* upper = totals + (rows - rows / 2) * columns * reduction.element_bytes;
      reduction.combine(totals, totals, upper, nullptr, rows / 2 * columns, 0);
    }
  }
}

void TileRunner::reduce_groups(Index groups) {
  const Tiling& tiling = program_.tiling;
  // A tile of whole rows can be reduced straight into the outputs.
  const auto is_plain = [&](const Reduction& reduction) {
    return reduction.narrow == nullptr &&
           (tiling.rows.size == 1 || reduction.output_strides.row == 1);
  };
  const bool is_direct = tiling.tiles_per_group == 1 && tiling.columns.reduced &&
                         (tiling.rows.size == 1 || !tiling.rows.reduced) &&
                         std::ranges::all_of(program_.reductions, is_plain);
  for (Index group = 0; group < groups; ++group) {
    if (is_direct) {
      run_next_tile();
      for (const Reduction& reduction : program_.reductions)
        reduce_tile(reduction, reduction.output);
    } else {
      reduce(tiling.tiles_per_group);
      store_totals();
    }
  }
}

Index TileRunner::total_bytes(const TileProgram& program) {
  Index bytes = 0;
  for (const Reduction& reduction : program.reductions)
    bytes += saved_bytes(program.tiling, reduction);
  return bytes;
}

void TileRunner::save_totals(std::byte* to) {
  const auto [rows, columns] = totals_size();
  for (const Reduction& reduction : program_.reductions) {
    std::memcpy(to, at(reduction.*totals_), rows * columns * reduction.element_bytes);
    to += saved_bytes(program_.tiling, reduction);
  }
}

void TileRunner::merge_totals(const std::byte* saved, Index count) {
  const auto [rows, columns] = totals_size();
  totals_ = &Reduction::totals;
  clear(totals_, rows * columns);
  for (Index i = 0; i < count; ++i) {
    for (const Reduction& reduction : program_.reductions) {
      std::byte* totals = at(reduction.totals);
      reduction.combine(totals, totals, saved, nullptr, rows * columns, 0);
      saved += saved_bytes(program_.tiling, reduction);
    }
  }
}

void TileRunner::store_totals() {
  const auto [rows, columns] = totals_size();
  for (const Reduction& reduction : program_.reductions) {
    const std::byte* totals = at(reduction.*totals_);
    if (reduction.narrow != nullptr) {
      std::byte* spare =
          at(totals_ == &Reduction::totals ? reduction.block_totals : reduction.totals);
      reduction.narrow(spare, totals, nullptr, nullptr, rows * columns, 0);
      totals = spare;
    }
    reduction.store(at(reduction.output), reduction.output_strides, totals, {columns, 1}, rows,
                    columns);
  }
}

}  // namespace einloom::cpu::fused
