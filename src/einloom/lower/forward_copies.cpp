#include <algorithm>

#include "einloom/lower/passes.h"
#include "einloom/prim/overwrite.h"

namespace einloom {
namespace {

bool is_copy(const Instruction& instruction) {
  const auto* loop = std::get_if<FusedLoop>(&instruction.operation);
  return loop != nullptr && loop->steps.size() == 1 && instruction.inputs.size() == 1 &&
         loop->outputs.size() == 1 && !loop->outputs[0].combiner;
}

class Forwarder {
 public:
  explicit Forwarder(Program& program)
      : program_(program), uses_(program.buffers.size()), is_removed_(program.instructions.size()) {
    for (int index = 0; index < std::ssize(program.instructions); ++index) {
      Instruction& instruction = program.instructions[index];
      if (std::holds_alternative<Commit>(instruction.operation)) commit_ = index;
      for (Access& input : instruction.inputs)
        uses_[input.buffer].push_back({index, &input, false});
      for (Access& output : instruction.outputs)
        uses_[output.buffer].push_back({index, &output, true});
    }
  }

  // Backwards, so that a chain of copies leads to its last destination.
  void run() && {
    for (int index = static_cast<int>(is_removed_.size()); index-- > 0;) {
      if (is_copy(program_.instructions[index])) try_to_forward(index);
    }
    std::size_t index = 0;
    std::erase_if(program_.instructions, [&](const Instruction&) { return is_removed_[index++]; });
  }

 private:
  struct Use {
    int instruction;
    Access* access;
    bool writes;
  };

  void try_to_forward(int index) {
    const Instruction& copy = program_.instructions[index];
    const int source = copy.inputs[0].buffer;
    const int target = copy.outputs[0].buffer;
    const Buffer& buffer = program_.buffers[source];
    if (buffer.slot != Buffer::kArena || source == target) return;
    const std::optional<IndexMap> to_loops =
        invert_permutation(copy.inputs[0].map, copy.extents, buffer.shape);
    if (!to_loops) return;
    const IndexMap to_target = compose(copy.outputs[0].map, *to_loops);
    if (!can_share(index, source, target, to_target)) return;

    is_removed_[index] = true;
    program_.buffers[target].rewritten |= buffer.rewritten;
    for (const Use& use : std::exchange(uses_[source], {})) {
      *use.access = {target, compose(to_target, use.access->map)};
      uses_[target].push_back(use);
    }
  }

  bool stays_dense(int source, const Access& moved) const {
    const Extents& shape = program_.buffers[source].shape;
    const Extents before = row_major_strides(shape);
    const Extents after = to_strides(program_, {.extents = shape}, moved).strides;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] > 1 && before[axis] != after[axis]) return false;
    }
    return true;
  }

  bool can_share(int copy, int source, int target, const IndexMap& to_target) const {
    const Use* first_write = nullptr;
    int write_count = 0;
    int last_use = copy;
    for (const Use& use : uses_[source]) {
      if (is_removed_[use.instruction]) continue;
      last_use = std::max(last_use, use.instruction);
      const auto& operation = program_.instructions[use.instruction].operation;
      if (std::holds_alternative<TransferCall>(operation)) return false;
      const bool is_lent = std::holds_alternative<LoopCall>(operation);
      if (is_lent && !stays_dense(source, {target, to_target})) return false;
      if (!use.writes) continue;
      if (use.instruction > copy) return false;
      if (first_write == nullptr || use.instruction < first_write->instruction) first_write = &use;
      ++write_count;
    }
    if (first_write == nullptr) return false;
    if (!program_.buffers[target].rewritten) return true;

    // The target's old elements must be dead, and its new ones must last.
    const int start = first_write->instruction;
    // A call that ends early must leave the variables as they were.
    if (program_.buffers[target].slot != Buffer::kArena && start <= commit_) return false;
    for (const Use& use : uses_[target]) {
      if (is_removed_[use.instruction] || use.instruction == copy) continue;
      const bool is_early = use.instruction > start && use.instruction < copy;
      const bool is_live = use.instruction >= start && use.instruction <= last_use;
      if (use.writes ? is_live : is_early) return false;
    }
    const Instruction& producer = program_.instructions[start];
    const Access written{target, compose(to_target, first_write->access->map)};
    if (std::ranges::count(producer.inputs, target, &Access::buffer) == 0) return true;
    return write_count == 1 &&
           works_in_place(program_, producer,
                          static_cast<int>(first_write->access - producer.outputs.data()), target,
                          to_strides(program_, producer, written));
  }

  Program& program_;
  std::vector<std::vector<Use>> uses_;  // By buffer.
  std::vector<bool> is_removed_;
  int commit_ = -1;
};

}  // namespace

void forward_copies(Program& program) { Forwarder(program).run(); }

bool works_in_place(const Program& program, const Instruction& instruction, int output, int buffer,
                    const StridedAccess& written) {
  const auto* loop = std::get_if<FusedLoop>(&instruction.operation);
  const auto* call = std::get_if<KernelCall>(&instruction.operation);
  const bool is_elementwise =
      loop != nullptr ? !loop->outputs[output].combiner
                      : call != nullptr && dynamic_cast<const prim::Overwrite*>(&*call->primitive);
  if (!is_elementwise) return false;
  return std::ranges::all_of(instruction.inputs, [&](const Access& input) {
    if (input.buffer != buffer) return true;
    const StridedAccess read = to_strides(program, instruction, input);
    for (std::size_t i = 0; i < read.strides.size(); ++i) {
      if (instruction.extents[i] > 1 && read.strides[i] != written.strides[i]) return false;
    }
    return size_of(read.dtype) == size_of(written.dtype) && read.offset == written.offset;
  });
}

}  // namespace einloom
