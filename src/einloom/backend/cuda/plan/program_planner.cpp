#include "einloom/backend/cuda/plan/program_planner.h"

#include <algorithm>
#include <numeric>

#include "einloom/backend/cuda/plan/attention.h"
#include "einloom/backend/cuda/plan/loop.h"
#include "einloom/backend/cuda/plan/product.h"
#include "einloom/prim/contract.h"
#include "einloom/prim/cumulate.h"
#include "einloom/prim/fft.h"
#include "einloom/prim/gather.h"
#include "einloom/prim/overwrite.h"
#include "einloom/prim/top_k.h"

namespace einloom::cuda {
namespace {

const prim::AttentionSpec* attention_spec(const Instruction& instruction) {
  const auto* call = std::get_if<KernelCall>(&instruction.operation);
  const auto* attention = call == nullptr ? nullptr : call->as<prim::Attention>();
  return attention == nullptr ? nullptr : &attention->spec;
}

bool is_gradient_of(const Instruction& backward, const Instruction& forward) {
  prim::AttentionSpec spec = *attention_spec(backward);
  spec.pass = prim::AttentionSpec::Pass::Forward;
  return spec == *attention_spec(forward) && backward.extents == forward.extents &&
         std::get<KernelCall>(backward.operation).origin ==
             std::get<KernelCall>(forward.operation).origin &&
         std::equal(forward.inputs.begin(), forward.inputs.end(), backward.inputs.begin());
}

}  // namespace

ProgramPlanner::ProgramPlanner(const Program& program, Extents alignments, const Target& target)
    : program_(program), alignments_(std::move(alignments)) {
  for (const Instruction& instruction : program.instructions) {
    for (const Access& output : instruction.outputs) {
      if (!writers_.emplace(output.buffer, &instruction).second) writers_[output.buffer] = nullptr;
    }
  }
  pair_attention(target);
}

Operand ProgramPlanner::operand(const Instruction& instruction, const Access& access) const {
  const Buffer& buffer = program_.buffers[access.buffer];
  StridedAccess strided = to_strides(program_, instruction, access);
  const Place start{buffer.slot, buffer.offset, alignments_[buffer.slot]};
  return Operand{strided.dtype, std::move(strided.strides), start}.moved(strided.offset);
}

std::vector<Region> ProgramPlanner::regions(const Instruction& instruction) const {
  std::vector<Region> all;
  const auto add = [&](const Access& access, bool is_written) {
    const Operand elements = operand(instruction, access);
    Index low = 0;
    Index high = 0;
    for (std::size_t loop = 0; loop < instruction.extents.size(); ++loop) {
      const Index reach = (instruction.extents[loop] - 1) * elements.strides[loop];
      (reach < 0 ? low : high) += reach;
    }
    all.push_back(
        {elements.moved(low).place, (high - low + 1) * size_of(elements.dtype), is_written});
  };
  for (const Access& input : instruction.inputs) add(input, false);
  for (const Access& output : instruction.outputs) add(output, true);
  if (saved_.contains(&instruction)) all.push_back(saved_.at(&instruction));
  return all;
}

Extents ProgramPlanner::body_alignments(const Instruction& instruction) const {
  Extents alignments;
  for (const auto [is_output, access, step] : std::get<LoopCall>(instruction.operation).slots) {
    const Access& start = (is_output ? instruction.outputs : instruction.inputs)[access];
    alignments.push_back(std::gcd(operand(instruction, start).place.alignment(), step));
  }
  return alignments;
}

PlacedCall ProgramPlanner::placed_call(const Instruction& instruction) const {
  PlacedCall placed{std::get<KernelCall>(instruction.operation), instruction.extents};
  for (const Access& input : instruction.inputs)
    placed.inputs.push_back(operand(instruction, input));
  for (const Access& output : instruction.outputs)
    placed.outputs.push_back(operand(instruction, output));
  return placed;
}

// A backward pass needs the forward pass's results. If that is in the program, it saves them.
void ProgramPlanner::pair_attention(const Target& target) {
  std::vector<const Instruction*> forwards;  // Whose operands are still as they were.
  for (const Instruction& instruction : program_.instructions) {
    for (const Access& output : instruction.outputs) {
      if (!program_.buffers[output.buffer].rewritten) continue;
      std::erase_if(forwards, [&](const Instruction* forward) {
        return std::ranges::count(forward->inputs, output.buffer, &Access::buffer) > 0;
      });
    }
    const prim::AttentionSpec* spec = attention_spec(instruction);
    if (spec == nullptr) continue;
    const PlacedAttention attention(placed_call(instruction));
    if (!suits_tiles(attention, target)) continue;
    if (spec->pass == prim::AttentionSpec::Pass::Forward) {
      forwards.push_back(&instruction);
      continue;
    }
    const auto forward = std::ranges::find_if(
        forwards, [&](const Instruction* other) { return is_gradient_of(instruction, *other); });
    if (forward == forwards.end()) continue;
    const auto [entry, is_new] = saved_.emplace(
        *forward, Region{{Place::kSaved, saved_bytes_}, attention.saved_bytes(), true});
    if (is_new) saved_bytes_ += entry->second.bytes;
    saved_[&instruction] = {entry->second.place, entry->second.bytes, false};
  }
}

// The input's first element, if it only counts up along `loop`.
std::optional<Index> ProgramPlanner::first_position(const Instruction& reader, int input,
                                                    int loop) const {
  const auto found = writers_.find(reader.inputs[input].buffer);
  const Instruction* writer = found == writers_.end() ? nullptr : found->second;
  if (writer == nullptr || !std::holds_alternative<FusedLoop>(writer->operation) ||
      writer->outputs.size() != 1)
    return std::nullopt;
  const FusedLoop range = bind_strides(program_, *writer);
  const auto is_cast = [](const ScalarStep& step) {
    return step.kind == ScalarStep::Kind::Apply && step.function == ScalarFunction::Cast &&
           step.dtype == DType::Int32;
  };
  const ScalarStep& position = range.steps[0];
  const StridedAccess read = to_strides(program_, reader, reader.inputs[input]);
  if (position.kind != ScalarStep::Kind::Position || position.strides != Extents{1} ||
      range.outputs[0].strides != Extents{1} ||
      !std::all_of(range.steps.begin() + 1, range.steps.end(), is_cast) ||
      read.strides != dense_strides(reader.extents, {loop})) {
    return std::nullopt;
  }
  return position.constant.as<Index>() + read.offset -
         to_strides(program_, *writer, writer->outputs[0]).offset;
}

bool ProgramPlanner::is_causal(const Instruction& attention) const {
  const prim::AttentionSpec& spec = *attention_spec(attention);
  if (spec.bands.size() != 1) return false;
  const auto loop_of = [&](int axis) {
    return static_cast<int>(std::ranges::find(spec.axes, axis) - spec.axes.begin());
  };
  const auto [input, low, high] = spec.bands[0];
  const auto query = first_position(attention, input, loop_of(prim::kQueryAxis));
  const auto key = first_position(attention, input + 1, loop_of(prim::kMemoryAxis));
  return query && key && *key - *query == high &&
         high - low >= attention.extents[loop_of(prim::kQueryAxis)];
}

void ProgramPlanner::plan(Recipe& recipe, const Instruction& instruction) const {
  if (std::holds_alternative<FusedLoop>(instruction.operation)) {
    PlacedLoop placed{bind_strides(program_, instruction)};
    for (const Access& input : instruction.inputs)
      placed.inputs.push_back(operand(instruction, input).place);
    for (const Access& output : instruction.outputs)
      placed.outputs.push_back(operand(instruction, output));
    return plan_loop(recipe, std::move(placed));
  }
  const PlacedCall placed = placed_call(instruction);
  if (placed.call.as<prim::Contract>() != nullptr) {
    return plan_product(recipe, placed.extents, placed.inputs[0], placed.inputs[1],
                        placed.outputs[0], placed.call.accumulator);
  }
  if (placed.call.as<prim::Attention>() != nullptr) {
    PlacedAttention attention(placed);
    if (!suits_tiles(attention, recipe.target)) return plan_stored_attention(recipe, attention);
    attention.is_causal = is_causal(instruction);
    if (saved_.contains(&instruction)) attention.saved = saved_.at(&instruction).place;
    return plan_tiled_attention(recipe, attention);
  }
  if (placed.call.as<prim::Gather>() != nullptr) return plan_gather(recipe, placed);
  if (placed.call.as<prim::Scatter>() != nullptr) return plan_scatter(recipe, placed);
  if (placed.call.as<prim::Overwrite>() != nullptr) return plan_overwrite(recipe, placed);
  if (placed.call.as<prim::Cumulate>() != nullptr) return plan_cumulate(recipe, placed);
  if (placed.call.as<prim::Fft>() != nullptr) return plan_fft(recipe, placed);
  if (placed.call.as<prim::TopK>() != nullptr || placed.call.as<prim::MergeTopK>() != nullptr)
    return plan_top_k(recipe, placed);
  fail("the CUDA back end has no kernel for {}", placed.call.primitive->name());
}

}  // namespace einloom::cuda
