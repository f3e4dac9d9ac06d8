#include <algorithm>
#include <map>
#include <set>

#include "einloom/base/fail.h"
#include "einloom/base/memory.h"
#include "einloom/lower/passes.h"

namespace einloom {
namespace {

// Hands out the smallest hole that fits, and merges neighbouring holes.
class BestFit {
 public:
  Index take(Index bytes) {
    const auto hole = by_size_.lower_bound({bytes, 0});
    if (hole != by_size_.end()) {
      const auto [size, offset] = *hole;
      erase(offset);
      if (size > bytes) insert(offset + bytes, size - bytes);
      return offset;
    }
    Index offset = end_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == end_) {
      offset = by_offset_.rbegin()->first;
      erase(offset);
    }
    if (__builtin_add_overflow(offset, bytes, &end_)) {
      fail<MemoryError>("the program's temporary tensors need more than 2^63 bytes");
    }
    return offset;
  }

  void give_back(Index offset, Index bytes) {
    if (by_offset_.contains(offset + bytes)) bytes += erase(offset + bytes);
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      const auto [start, size] = *--before;
      if (start + size == offset) {
        bytes += erase(start);
        offset = start;
      }
    }
    insert(offset, bytes);
  }

  Index end() const { return end_; }

 private:
  void insert(Index offset, Index size) {
    by_offset_[offset] = size;
    by_size_.emplace(size, offset);
  }
  Index erase(Index offset) {
    const Index size = by_offset_.extract(offset).mapped();
    by_size_.erase({size, offset});
    return size;
  }

  std::map<Index, Index> by_offset_;
  std::set<std::pair<Index, Index>> by_size_;
  Index end_ = 0;
};

class ArenaPlanner {
 public:
  ArenaPlanner(Program& program, bool reuse)
      : program_(program),
        reuse_(reuse),
        last_use_(program.buffers.size()),
        has_room_(program.buffers.size()) {
    for (const Instruction& instruction : program.instructions) {
      for (const Access& input : instruction.inputs) last_use_[input.buffer] = &instruction;
      for (const Access& output : instruction.outputs) last_use_[output.buffer] = &instruction;
    }
  }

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
    return has_room_[buffer] && last_use_[buffer] == &instruction;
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
  std::vector<const Instruction*> last_use_;
  std::vector<bool> has_room_;
  BestFit holes_;
};

}  // namespace

void plan_arena(Program& program, bool reuse) { ArenaPlanner(program, reuse).run(); }

}  // namespace einloom
