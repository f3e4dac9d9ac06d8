#include <algorithm>

#include "einloom/lower/passes.h"
#include "einloom/prim/contract.h"
#include "einloom/prim/gather.h"

namespace einloom {
namespace {

// How far back to look for the instruction that one continues: past a concatenation's other parts.
constexpr std::size_t kReach = 8;

// Each of these computes an element of its result in the same way, whatever the others are.
bool can_merge(const Instruction& instruction) {
  const auto* call = std::get_if<KernelCall>(&instruction.operation);
  if (call == nullptr) return std::holds_alternative<FusedLoop>(instruction.operation);
  return call->as<prim::Contract>() != nullptr || call->as<prim::Gather>() != nullptr ||
         call->as<prim::Scatter>() != nullptr;
}

bool continues_along(const FusedLoop& first, const FusedLoop& next, int loop, Index distance) {
  const auto same_step = [&](const ScalarStep& a, const ScalarStep& b) {
    return a.kind == b.kind && a.dtype == b.dtype && a.input == b.input && a.strides == b.strides &&
           a.function == b.function && a.operands == b.operands &&
           (a.kind == ScalarStep::Kind::Position
                ? a.constant.as<Index>() + distance * a.strides[loop] == b.constant.as<Index>()
                : a.constant.bits() == b.constant.bits());
  };
  const auto same_output = [](const LoopOutput& a, const LoopOutput& b) {
    return a.step == b.step && a.combiner == b.combiner;
  };
  return std::ranges::equal(first.steps, next.steps, same_step) &&
         std::ranges::equal(first.outputs, next.outputs, same_output);
}

bool continues_along(const KernelCall& first, const KernelCall& next, int loop, Index distance) {
  Extents reached = first.origin;
  reached[loop] += distance;
  return first.primitive == next.primitive && reached == next.origin;
}

// Whether `next` is what `first` would do if it went on along one of its loops.
bool continues_along(const Instruction& first, const Instruction& next, int loop) {
  for (int other = 0; other < std::ssize(first.extents); ++other) {
    if (other != loop && first.extents[other] != next.extents[other]) return false;
  }
  const Index distance = first.extents[loop];
  const auto same_expr = [&](const IndexExpr& a, const IndexExpr& b) {
    const auto term = std::ranges::find(a.terms, loop, &Term::loop);
    const Index step = term == a.terms.end() ? 0 : term->coefficient;
    return a.terms == b.terms && a.offset + distance * step == b.offset;
  };
  const auto same_access = [&](const Access& a, const Access& b) {
    return a.buffer == b.buffer && std::ranges::equal(a.map, b.map, same_expr);
  };
  if (!std::ranges::equal(first.outputs, next.outputs, same_access) ||
      !std::ranges::equal(first.inputs, next.inputs, same_access))
    return false;
  if (const auto* call = std::get_if<KernelCall>(&first.operation))
    return continues_along(*call, std::get<KernelCall>(next.operation), loop, distance);
  return continues_along(std::get<FusedLoop>(first.operation), std::get<FusedLoop>(next.operation),
                         loop, distance);
}

bool try_to_extend(const Program& program, Instruction& first, const Instruction& next) {
  // Then no two points meet in an element, so their order is free.
  const auto is_written_once = [&](const Access& output) {
    return !program.buffers[output.buffer].rewritten;
  };
  if (first.operation.index() != next.operation.index() ||
      first.extents.size() != next.extents.size() ||
      first.outputs[0].buffer != next.outputs[0].buffer)
    return false;
  for (int loop = 0; loop < std::ssize(first.extents); ++loop) {
    if (continues_along(first, next, loop) && std::ranges::all_of(first.outputs, is_written_once)) {
      first.extents[loop] += next.extents[loop];
      return true;
    }
  }
  return false;
}

// Lets an earlier one of `kept` take over the work of the one at `place`. Returns where that is.
std::optional<std::size_t> join_earlier(const Program& program, std::vector<Instruction>& kept,
                                        std::size_t place) {
  const Instruction& next = kept[place];
  const auto is_read = [&](const Access& output) {
    return std::ranges::count(next.inputs, output.buffer, &Access::buffer) > 0;
  };
  for (std::size_t i = place; can_merge(next) && i-- > place - std::min(place, kReach);) {
    if (!can_merge(kept[i]) || std::ranges::any_of(kept[i].outputs, is_read)) break;
    if (!try_to_extend(program, kept[i], next)) continue;
    kept.erase(kept.begin() + static_cast<std::ptrdiff_t>(place));
    return i;
  }
  return std::nullopt;
}

}  // namespace

void merge_neighbours(Program& program) {
  std::vector<Instruction> kept;
  kept.reserve(program.instructions.size());
  for (Instruction& instruction : program.instructions) {
    kept.push_back(std::move(instruction));
    for (std::optional place = kept.size() - 1; place;) place = join_earlier(program, kept, *place);
  }
  program.instructions = std::move(kept);
}

}  // namespace einloom
