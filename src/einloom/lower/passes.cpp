#include "einloom/lower/passes.h"

#include <algorithm>

namespace einloom {

void delay_commit(Program& program) {
  const auto is_variable = [&](const Access& output) {
    const Buffer& buffer = program.buffers[output.buffer];
    return buffer.slot != Buffer::kArena && buffer.rewritten;
  };
  std::vector<Instruction>& instructions = program.instructions;
  for (std::size_t i = 1; i < instructions.size(); ++i) {
    if (std::holds_alternative<Commit>(instructions[i - 1].operation) &&
        std::holds_alternative<FusedLoop>(instructions[i].operation) &&
        std::ranges::none_of(instructions[i].outputs, is_variable)) {
      std::swap(instructions[i - 1], instructions[i]);
    }
  }
}

void finish_program(Program& program, bool optimize) {
  if (optimize) {
    remove_dead_code(program);
    fuse_loops(program);
    remove_dead_code(program);
    forward_copies(program);
    delay_commit(program);
    merge_neighbours(program);
  }
  plan_arena(program, optimize);
}

}  // namespace einloom
