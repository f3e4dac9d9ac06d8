#include <algorithm>
#include <ranges>

#include "einloom/lower/passes.h"

namespace einloom {
namespace {

void prune(Instruction& instruction, FusedLoop& loop, const std::vector<bool>& is_needed) {
  for (std::size_t i = loop.outputs.size(); i-- > 0;) {
    if (is_needed[instruction.outputs[i].buffer]) continue;
    loop.outputs.erase(loop.outputs.begin() + i);
    instruction.outputs.erase(instruction.outputs.begin() + i);
  }
  std::vector<bool> is_live(loop.steps.size());
  for (const LoopOutput& output : loop.outputs) is_live[output.step] = true;
  for (std::size_t i = loop.steps.size(); i-- > 0;) {
    for (const int operand : loop.steps[i].operands) {
      if (is_live[i] && operand >= 0) is_live[operand] = true;
    }
  }
  if (std::ranges::find(is_live, false) == is_live.end()) return;

  std::vector<ScalarStep> steps;
  std::vector<Access> inputs;
  std::vector<int> renumbered(loop.steps.size());
  for (std::size_t i = 0; i < loop.steps.size(); ++i) {
    if (!is_live[i]) continue;
    renumbered[i] = static_cast<int>(steps.size());
    ScalarStep& step = steps.emplace_back(std::move(loop.steps[i]));
    for (int& operand : step.operands) operand = operand < 0 ? operand : renumbered[operand];
    if (step.kind != ScalarStep::Kind::Load) continue;
    inputs.push_back(instruction.inputs[step.input]);
    step.input = static_cast<int>(inputs.size()) - 1;
  }
  for (LoopOutput& output : loop.outputs) output.step = renumbered[output.step];
  loop.steps = std::move(steps);
  instruction.inputs = std::move(inputs);
}

}  // namespace

void remove_dead_code(Program& program) {
  std::vector<bool> is_needed;
  is_needed.reserve(program.buffers.size());
  for (const Buffer& buffer : program.buffers) is_needed.push_back(buffer.slot != Buffer::kArena);

  std::vector<Instruction> live;
  for (Instruction& instruction : program.instructions | std::views::reverse) {
    if (!is_collective(instruction) &&
        std::ranges::none_of(instruction.outputs,
                             [&](const Access& output) { return is_needed[output.buffer]; })) {
      continue;
    }
    if (auto* loop = std::get_if<FusedLoop>(&instruction.operation)) {
      prune(instruction, *loop, is_needed);
    }
    for (const Access& input : instruction.inputs) is_needed[input.buffer] = true;
    live.push_back(std::move(instruction));
  }
  std::ranges::reverse(live);
  program.instructions = std::move(live);
}

}  // namespace einloom
