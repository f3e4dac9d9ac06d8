#pragma once

// A fused loop as the kernel calls that compute one tile.

#include <array>
#include <cstddef>
#include <limits>
#include <optional>
#include <vector>

#include "einloom/backend/cpu/fused/chain.h"
#include "einloom/backend/cpu/fused/kernels.h"
#include "einloom/backend/cpu/fused/tiling.h"

namespace einloom::cpu::fused {

/// An address that instructions name by number. Those of the first three kinds move with the tile.
struct Slot {
  enum class Kind : std::uint8_t {
    Input,
    Output,
    Position,
    Constant,
    Register,
    Totals,  ///< A register that is never used for another value.
  };

  Kind kind;
  /// The input's or output's number, the first position, or an offset into the constants or into
  /// the thread's scratch memory.
  Index where = 0;
  int element_bytes = 1;
  bool uniform = false;  ///< For registers: whether kUniformCopies elements are enough.
  Extents strides;       ///< Of the moving kinds.
};

/// How much of a tile an instruction covers.
enum class Span : std::uint8_t {
  One,      ///< A single element.
  Uniform,  ///< kUniformCopies elements.
  Largest,  ///< As many as the largest tile has, so that the result serves every tile.
  AllRows,  ///< This tile's columns, but as many rows as the largest tile has.
  Tile,
};
inline constexpr int kSpanCount = 5;

/// As a row stride: the number of columns in the span.
inline constexpr Index kPacked = std::numeric_limits<Index>::min();

/// One kernel call: of the chain if it has links, and else of the one other function that is set.
struct Instruction {
  MapFunction map = nullptr;
  int out = 0;
  std::array<int, 3> in{};  ///< Unused operands repeat the first.
  unsigned uniform = 0;
  Span span = Span::Tile;
  int level = 0;  ///< The result depends on only this many of the outermost grid loops.
  CopyFunction copy = nullptr;
  PositionFunction position = nullptr;
  TileStrides out_strides{kPacked, 1};
  TileStrides in_strides;
  ScalarFunction function = ScalarFunction::Cast;  ///< What `map` computes.
  /// For the type of `map`'s result, or for float32 if it converts to or from a half type.
  ChainFunction chain = nullptr;
  /// A conversion of a half type, or Select or Sum. Those two and masks have no `map`.
  std::optional<ChainOperation> link;
  std::vector<ChainLink> links;

  bool is_long() const { return span >= Span::AllRows; }
};

struct Reduction {
  // Slots. The last three hold a tile's row totals, a block of tiles', and a group's. Unless the
  // columns are reduced, an instruction combines each tile with the block's.
  int value, identity, output, row_totals, block_totals, totals;
  Index row_stride;       ///< Of `value`.
  bool has_partial_sums;  ///< Whether `value` is only what ChainOperation::Sum leaves.
  TileStrides output_strides;
  int element_bytes;
  ReduceFunction reduce_rows;
  ReduceFunction reduce_totals;
  FoldFunction fold_rows;  ///< If not null, it may stand in for the instructions.
  int folded;              ///< The slot that it reads.
  MapFunction combine;
  MapFunction narrow;  ///< To a half type, or null.
  CopyFunction copy;
  CopyFunction store;
};

/// A slot that moves with the tile.
struct MovingSlot {
  int slot;
  Index bytes;
};

struct TileProgram {
  Tiling tiling;
  std::vector<Slot> slots;
  std::vector<Instruction> instructions;  ///< By level.
  std::vector<Reduction> reductions;      ///< These run after the instructions.
  std::vector<std::byte> constants;
  bool streams = false;
  Index register_bytes = 0;
  /// Roughly the cycles that 16 points take.
  Index cost = 0;

  /// For each grid loop, the first instruction to run again when it steps, and how slots move when
  /// it steps and those inside it start again.
  std::vector<int> first_instruction;
  std::vector<std::vector<MovingSlot>> moves;

  /// Inputs and outputs, by number, that this program can't take at the same address, because it
  /// reads the one after it has written the other.
  std::vector<std::pair<int, int>> hazards;
};

enum class Traffic : std::uint8_t {
  InPlace,
  Buffered,  ///< Everything is read before anything is written, so there are no hazards.
  Streamed,  ///< Outputs, none of which may be an input, are written past the caches.
};

/// Throws TypeError if a function isn't defined on its operands.
TileProgram compile(const FusedLoop& loop, Traffic traffic);

/// Completes a program that has its slots, instructions and reductions: orders the instructions,
/// places the registers, joins arithmetic into chains, and finds the moves and the hazards.
void schedule(TileProgram& program);

/// Replaces each run of cheap arithmetic with one chain. `last_read` has, for each slot, the last
/// instruction that reads it.
void join_chains(TileProgram& program, const std::vector<int>& last_read);

}  // namespace einloom::cpu::fused
