#include "einloom/program/program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "einloom/base/memory.h"
#include "einloom/prim/scalar_table.h"

namespace einloom {

std::string name_of(const Instruction& instruction) {
  if (const auto* call = std::get_if<KernelCall>(&instruction.operation)) {
    return std::string(call->primitive->name());
  }
  if (std::holds_alternative<LoopCall>(instruction.operation)) return "repeat";
  if (const auto* call = std::get_if<TransferCall>(&instruction.operation)) {
    constexpr std::array kPatterns{"all-gather", "all-to-all", "messages"};
    return fmt::format("{} {} with ranks {}", call->waits ? "wait for" : "start",
                       kPatterns[static_cast<int>(call->transfer->pattern)],
                       fmt::join(call->transfer->ranks, ","));
  }
  if (std::holds_alternative<Commit>(instruction.operation)) return "commit";
  const auto& loop = std::get<FusedLoop>(instruction.operation);
  std::vector<std::string_view> names;
  for (const ScalarStep& step : loop.steps) {
    if (step.kind == ScalarStep::Kind::Apply) names.push_back(prim::row_of(step.function).name);
  }
  for (const LoopOutput& output : loop.outputs) {
    if (output.combiner) names.push_back(name_of(*output.combiner));
  }
  return fmt::format("loop[{}]", fmt::join(names, " "));
}

namespace {

std::string describe(const std::vector<Access>& accesses) {
  std::string text;
  for (const Access& access : accesses) text += fmt::format(" b{}", access.buffer);
  return text;
}

}  // namespace

Index Buffer::bytes() const { return byte_count(dtype, shape); }

bool is_collective(const Instruction& instruction) {
  if (const auto* loop = std::get_if<LoopCall>(&instruction.operation)) return loop->is_collective;
  return std::holds_alternative<TransferCall>(instruction.operation) ||
         std::holds_alternative<Commit>(instruction.operation);
}

std::vector<Interval> lifetimes_of(const Program& program) {
  std::vector<Interval> lives(program.buffers.size());
  for (Index i = 0; i < std::ssize(program.instructions); ++i) {
    const Instruction& instruction = program.instructions[i];
    for (const auto* accesses : {&instruction.inputs, &instruction.outputs}) {
      for (const Access& access : *accesses) {
        Interval& life = lives[access.buffer];
        life = {life.empty() ? i : life.begin, i + 1};
      }
    }
  }
  return lives;
}

StridedAccess to_strides(const Program& program, const Instruction& instruction,
                         const Access& access) {
  const Buffer& buffer = program.buffers[access.buffer];
  StridedAccess result{buffer.dtype, 0, Extents(instruction.extents.size())};
  Index stride = 1;
  for (std::size_t axis = buffer.shape.size(); axis-- > 0; stride *= buffer.shape[axis]) {
    result.offset += stride * access.map[axis].offset;
    for (const Term term : access.map[axis].terms) {
      result.strides[term.loop] += stride * term.coefficient;
    }
  }
  return result;
}

FusedLoop bind_strides(const Program& program, const Instruction& instruction) {
  FusedLoop loop = std::get<FusedLoop>(instruction.operation);
  loop.extents = instruction.extents;
  for (ScalarStep& step : loop.steps) {
    if (step.kind != ScalarStep::Kind::Load) continue;
    step.strides = to_strides(program, instruction, instruction.inputs[step.input]).strides;
  }
  for (std::size_t i = 0; i < loop.outputs.size(); ++i) {
    loop.outputs[i].strides = to_strides(program, instruction, instruction.outputs[i]).strides;
  }
  return loop;
}

std::string to_string(const Program& program) {
  std::string text;
  for (const Instruction& instruction : program.instructions) {
    std::string name = name_of(instruction);
    if (const auto* call = std::get_if<LoopCall>(&instruction.operation)) {
      name += " {\n" + to_string(*call->body) + "}";
    }
    text += fmt::format("{} {}{} ->{}\n", name, to_string(instruction.extents),
                        describe(instruction.inputs), describe(instruction.outputs));
  }
  return text;
}

}  // namespace einloom
