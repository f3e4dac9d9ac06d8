#include <algorithm>
#include <optional>

#include "einloom/backend/cpu/fused/tile_program.h"

namespace einloom::cpu::fused {
namespace {

constexpr int kLoadToRound =
    chain_code(ChainOperation::RoundToFloat16) - chain_code(ChainOperation::LoadFloat16);

/// The operation that computes `function` of the block and an operand, or of those two swapped.
std::optional<ChainOperation> operation_of(ScalarFunction function, bool swapped) {
  using enum ChainOperation;
  // clang-format off
  switch (function) {
    case ScalarFunction::Add: return Add;
    case ScalarFunction::Multiply: return Multiply;
    case ScalarFunction::Subtract: return swapped ? SubtractFrom : Subtract;
    case ScalarFunction::Divide: return swapped ? DivideInto : Divide;
    case ScalarFunction::Negative: return Negative;
    case ScalarFunction::Abs: return Abs;
    case ScalarFunction::Floor: return Floor;
    case ScalarFunction::Ceil: return Ceil;
    case ScalarFunction::Round: return Round;
    case ScalarFunction::Sqrt: return Sqrt;
    // Swapping these would change the sign of a zero.
    case ScalarFunction::Maximum: return swapped ? std::nullopt : std::optional(Maximum);
    case ScalarFunction::Minimum: return swapped ? std::nullopt : std::optional(Minimum);
    default: return std::nullopt;
  }
  // clang-format on
}

bool can_join(const Instruction& first, const Instruction& next) {
  return next.chain != nullptr && next.chain == first.chain && next.level == first.level &&
         next.span == first.span && next.span >= Span::AllRows &&
         (next.conversion || operation_of(next.function, false));
}

/// The links for the instructions from `first` to `end`.
std::vector<ChainLink> links_of(const TileProgram& program, const std::vector<int>& last_read,
                                int first, int end) {
  std::vector<ChainLink> links;
  int held = -1;  // The slot whose value the block has; not yet rounded, if it has a half type.
  for (int i = first; i < end; ++i) {
    const Instruction& instruction = program.instructions[i];
    const auto link = [&](ChainOperation operation, int operand) {
      const bool uniform = (instruction.uniform >> operand & 1U) != 0;
      links.push_back({chain_code(operation, uniform), instruction.in[operand]});
    };
    const auto [a, b, unused] = instruction.in;
    const bool held_dies =
        held >= 0 && last_read[held] == i && program.slots[held].kind == Slot::Kind::Register;
    if (instruction.conversion) {
      if (held_dies) links.pop_back();  // Nothing reads what was stored.
      const int code = chain_code(*instruction.conversion);
      const bool narrows = program.slots[instruction.out].element_bytes < sizeof(float);
      if (narrows && a != held) link(ChainOperation::Load, 0);
      if (!narrows) links.push_back({held_dies ? code + kLoadToRound : code, a});
      held = instruction.out;
      links.push_back({narrows ? code : chain_code(ChainOperation::Store), held});
      continue;
    }
    const bool swapped = a != held && b == held && operation_of(instruction.function, true);
    ChainOperation operation =
        operation_of(instruction.function, swapped).value_or(ChainOperation::Load);
    if (a == b && operation == ChainOperation::Multiply) operation = ChainOperation::Square;

    const int other = swapped ? 0 : 1;
    const bool reads_held = operation < ChainOperation::Store && instruction.in[other] == held;
    if (held_dies && !reads_held) links.pop_back();
    if (a != held && !swapped) link(ChainOperation::Load, 0);
    link(operation, other);
    held = instruction.out;
    links.push_back({chain_code(ChainOperation::Store), held});
  }
  return links;
}

}  // namespace

void join_chains(TileProgram& program, const std::vector<int>& last_read) {
  const std::vector<Instruction>& old = program.instructions;
  std::vector<Instruction> joined;
  for (int first = 0, end = 0; first < std::ssize(old); first = std::max(end, first + 1)) {
    end = first;
    while (end < std::ssize(old) && can_join(old[first], old[end])) ++end;
    joined.push_back(old[first]);
    // A chain's conversions are faster than the compiler's, even alone.
    if (end - first > (old[first].conversion ? 0 : 1))
      joined.back().links = links_of(program, last_read, first, end);
  }
  program.instructions = std::move(joined);
}

}  // namespace einloom::cpu::fused
