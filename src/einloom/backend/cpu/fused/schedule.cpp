#include <algorithm>
#include <map>
#include <utility>

#include "einloom/backend/cpu/fused/tile_program.h"
#include "einloom/base/memory.h"

namespace einloom::cpu::fused {
namespace {

constexpr int kNever = -1;
constexpr int kAfterAll = std::numeric_limits<int>::max();

/// For each slot, the instructions that first write it and last read it.
struct Lifetimes {
  std::vector<int> written;
  std::vector<int> last_read;

  explicit Lifetimes(const TileProgram& program)
      : written(program.slots.size(), kNever), last_read(program.slots.size(), kNever) {
    const std::vector<Instruction>& instructions = program.instructions;
    for (int i = 0; i < std::ssize(instructions); ++i) {
      for (const int in : instructions[i].in) {
        // A value from an outer level is read again by every later tile.
        const bool hoisted =
            written[in] != kNever && instructions[written[in]].level < instructions[i].level;
        last_read[in] = hoisted ? kAfterAll : i;
      }
      if (written[instructions[i].out] == kNever) written[instructions[i].out] = i;
    }
    if (!program.tiling.columns.reduced) return;
    for (const Reduction& reduction : program.reductions) last_read[reduction.value] = kAfterAll;
  }
};

/// A register is reused by values of the same width alone, so a kernel may overwrite its operand.
void place_registers(TileProgram& program, const Lifetimes& lifetimes) {
  std::map<std::pair<int, bool>, std::vector<Index>> unused;
  const auto fresh = [&](const Slot& slot) {
    const Index count = slot.uniform ? kUniformCopies : program.tiling.points();
    // An odd number of lines keeps registers from aliasing each other modulo 4 KiB.
    const Index lines = divide_up(count * slot.element_bytes, kAlignment) | 1;
    return std::exchange(program.register_bytes, program.register_bytes + lines * kAlignment);
  };
  for (int i = 0; i < std::ssize(program.instructions); ++i) {
    const Instruction& instruction = program.instructions[i];
    for (const int in : instruction.in) {
      const Slot& slot = program.slots[in];
      if (slot.kind != Slot::Kind::Register || lifetimes.last_read[in] != i) continue;
      std::vector<Index>& offsets = unused[{slot.element_bytes, slot.uniform}];
      if (std::ranges::count(offsets, slot.where) == 0) offsets.push_back(slot.where);
    }
    Slot& out = program.slots[instruction.out];
    if (out.kind != Slot::Kind::Register || lifetimes.written[instruction.out] != i) continue;
    if (std::vector<Index>& offsets = unused[{out.element_bytes, out.uniform}]; offsets.empty()) {
      out.where = fresh(out);
    } else {
      out.where = offsets.back();
      offsets.pop_back();
    }
  }
  for (Slot& slot : program.slots) {
    if (slot.kind == Slot::Kind::Totals) slot.where = fresh(slot);
  }
}

void find_hazards(TileProgram& program, const Lifetimes& lifetimes) {
  const std::vector<Slot>& slots = program.slots;
  for (std::size_t out = 0; out < slots.size(); ++out) {
    if (slots[out].kind != Slot::Kind::Output || lifetimes.written[out] == kNever) continue;
    for (std::size_t in = 0; in < slots.size(); ++in) {
      if (slots[in].kind == Slot::Kind::Input && lifetimes.last_read[in] > lifetimes.written[out] &&
          slots[in].element_bytes == slots[out].element_bytes &&
          slots[in].strides == slots[out].strides) {
        program.hazards.emplace_back(slots[in].where, slots[out].where);
      }
    }
  }
}

void find_moves(TileProgram& program) {
  const std::vector<GridLoop>& grid = program.tiling.grid;
  program.moves.resize(grid.size());
  for (int i = 0; i < std::ssize(program.slots); ++i) {
    const Slot& slot = program.slots[i];
    if (slot.strides.empty()) continue;
    Index rewind = 0;
    for (std::size_t depth = grid.size(); depth-- > 0;) {
      const Index step = slot.strides[grid[depth].axis] * grid[depth].step * slot.element_bytes;
      if (step != rewind) program.moves[depth].push_back({i, step - rewind});
      rewind += step * (grid[depth].count - 1);
    }
  }
}

void find_first_instructions(TileProgram& program) {
  for (int depth = 0; depth < std::ssize(program.tiling.grid); ++depth) {
    const auto first =
        std::ranges::upper_bound(program.instructions, depth, {}, &Instruction::level);
    program.first_instruction.push_back(static_cast<int>(first - program.instructions.begin()));
  }
}

}  // namespace

void schedule(TileProgram& program) {
  // Smaller spans never read larger ones, so they may go first, which leaves longer chains.
  std::ranges::stable_sort(program.instructions, {}, [](const Instruction& instruction) {
    return std::pair(instruction.level, std::max(instruction.span, Span::Uniform));
  });
  const Lifetimes lifetimes(program);
  place_registers(program, lifetimes);
  find_hazards(program, lifetimes);
  find_moves(program);
  join_chains(program, lifetimes.last_read);
  find_first_instructions(program);
}

}  // namespace einloom::cpu::fused
