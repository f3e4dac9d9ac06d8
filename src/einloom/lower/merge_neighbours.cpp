#include <algorithm>
#include <bit>

#include "einloom/lower/passes.h"

namespace einloom {
namespace {

// By bits, since zeros of either sign compare equal, and NaNs don't.
bool same_constant(const ScalarStep& a, const ScalarStep& b) {
  using Bits = std::array<std::uint64_t, 2>;
  return a.constant.as<std::uint64_t>() == b.constant.as<std::uint64_t>() &&
         std::bit_cast<Bits>(a.constant.as<std::complex<double>>()) ==
             std::bit_cast<Bits>(b.constant.as<std::complex<double>>());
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
  const auto same_step = [&](const ScalarStep& a, const ScalarStep& b) {
    return a.kind == b.kind && a.dtype == b.dtype && a.input == b.input && a.strides == b.strides &&
           a.function == b.function && a.operands == b.operands &&
           (a.kind == ScalarStep::Kind::Position
                ? a.constant.as<Index>() + distance * a.strides[loop] == b.constant.as<Index>()
                : same_constant(a, b));
  };
  const auto same_output = [](const LoopOutput& a, const LoopOutput& b) {
    return a.step == b.step && a.combiner == b.combiner;
  };
  const auto& one = std::get<FusedLoop>(first.operation);
  const auto& two = std::get<FusedLoop>(next.operation);
  return std::ranges::equal(first.outputs, next.outputs, same_access) &&
         std::ranges::equal(first.inputs, next.inputs, same_access) &&
         std::ranges::equal(one.steps, two.steps, same_step) &&
         std::ranges::equal(one.outputs, two.outputs, same_output);
}

bool try_to_extend(const Program& program, Instruction& first, const Instruction& next) {
  // Then no two points meet in an element, so their order is free.
  const auto is_written_once = [&](const Access& output) {
    return !program.buffers[output.buffer].rewritten &&
           std::ranges::count(first.inputs, output.buffer, &Access::buffer) == 0;
  };
  if (!std::holds_alternative<FusedLoop>(first.operation) ||
      !std::holds_alternative<FusedLoop>(next.operation) ||
      first.extents.size() != next.extents.size()) {
    return false;
  }
  for (int loop = 0; loop < std::ssize(first.extents); ++loop) {
    if (continues_along(first, next, loop) && std::ranges::all_of(first.outputs, is_written_once)) {
      first.extents[loop] += next.extents[loop];
      return true;
    }
  }
  return false;
}

}  // namespace

void merge_neighbours(Program& program) {
  std::vector<Instruction>& all = program.instructions;
  std::size_t kept = 0;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (kept++ != i) all[kept - 1] = std::move(all[i]);
    while (kept > 1 && try_to_extend(program, all[kept - 2], all[kept - 1])) --kept;
  }
  all.resize(kept);
}

}  // namespace einloom
