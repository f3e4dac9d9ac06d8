#include <algorithm>

#include "einloom/base/memory.h"
#include "einloom/lower/passes.h"
#include "einloom/program/best_fit.h"

namespace einloom {
namespace {

class ArenaPlanner {
 public:
  ArenaPlanner(Program& program, bool reuse)
      : program_(program),
        reuse_(reuse),
        lives_(lifetimes_of(program)),
        has_room_(program.buffers.size()) {}

  void run() && {
    for (const Instruction& instruction : program_.instructions) {
      for (int output = 0; output < std::ssize(instruction.outputs); ++output) {
        find_room(instruction, output);
      }
      if (!reuse_) continue;
      for (const Access& input : instruction.inputs) release(instruction, input.buffer);
      for (const Access& output : instruction.outputs) release(instruction, output.buffer);
    }
    program_.arena_bytes = holes_.end();
  }

 private:
  Index room_for(int buffer) const {
    return round_up(program_.buffers[buffer].bytes(), kAlignment);
  }
  bool ends_at(const Instruction& instruction, int buffer) const {
    return has_room_[buffer] && &program_.instructions[lives_[buffer].end - 1] == &instruction;
  }

  void find_room(const Instruction& instruction, int output) {
    const int id = instruction.outputs[output].buffer;
    Buffer& buffer = program_.buffers[id];
    if (buffer.slot != Buffer::kArena || has_room_[id]) return;
    // An elementwise result takes the place of an operand that dies here, which is still in cache.
    const auto donor = std::ranges::find_if(instruction.inputs, [&](const Access& input) {
      return reuse_ && ends_at(instruction, input.buffer) &&
             room_for(input.buffer) == room_for(id) &&
             std::ranges::count(instruction.outputs, id, &Access::buffer) == 1 &&
             std::ranges::count(instruction.outputs, input.buffer, &Access::buffer) == 0 &&
             works_in_place(program_, instruction, output, input.buffer,
                            to_strides(program_, instruction, instruction.outputs[output]));
    });
    if (donor == instruction.inputs.end()) {
      buffer.offset = holes_.take(room_for(id));
    } else {
      buffer.offset = program_.buffers[donor->buffer].offset;
      has_room_[donor->buffer] = false;
    }
    has_room_[id] = true;
  }

  void release(const Instruction& instruction, int buffer) {
    if (!ends_at(instruction, buffer)) return;
    holes_.give_back(program_.buffers[buffer].offset, room_for(buffer));
    has_room_[buffer] = false;
  }

  Program& program_;
  bool reuse_;
  std::vector<Interval> lives_;
  std::vector<bool> has_room_;
  BestFit holes_;
};

}  // namespace

void plan_arena(Program& program, bool reuse) { ArenaPlanner(program, reuse).run(); }

}  // namespace einloom
