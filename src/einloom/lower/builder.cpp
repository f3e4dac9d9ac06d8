#include "einloom/lower/builder.h"

#include <algorithm>

#include "einloom/prim/scalar_math.h"

namespace einloom {

Source Source::through(const IndexMap& map) const {
  if (const auto* access = std::get_if<Access>(&elements)) {
    return {dtype, Access{access->buffer, compose(access->map, map)}};
  }
  if (const auto* expr = std::get_if<IndexExpr>(&elements)) return {dtype, compose(*expr, map)};
  return *this;
}

Source ProgramBuilder::allocate(DType dtype, const Box& box, int slot) {
  Access access{static_cast<int>(program.buffers.size()),
                identity_map(static_cast<int>(box.size()))};
  for (std::size_t axis = 0; axis < box.size(); ++axis) access.map[axis].offset = -box[axis].begin;
  program.buffers.push_back({.dtype = dtype, .shape = sizes_of(box), .slot = slot, .node = node});
  return {dtype, std::move(access)};
}

void ProgramBuilder::mark_rewritten(const Source& source) {
  program.buffers[std::get<Access>(source.elements).buffer].rewritten = true;
}

void ProgramBuilder::copy(const Source& destination, const Source& source, const Box& box) {
  LoopBuilder loop(*this, box);
  const int value = loop.load(source);
  std::move(loop).store(value, destination);
}

void ProgramBuilder::accumulate(const Source& destination, const Source& source, const Box& box,
                                Combiner combiner) {
  mark_rewritten(destination);
  LoopBuilder loop(*this, box);
  const int old = loop.load(destination);
  const int value = loop.combine(combiner, old, loop.load(source));
  std::move(loop).store(value, destination);
}

Source ProgramBuilder::in_memory(const Source& source, const Box& box) {
  if (std::holds_alternative<Access>(source.elements)) return source;
  const auto store = [&](const Box& needed) {
    Source stored = allocate(source.dtype, needed);
    copy(stored, source, needed);
    return stored;
  };
  const auto* constant = std::get_if<Scalar>(&source.elements);
  if (constant == nullptr) return store(box);
  const auto [entry, is_new] = constants_.try_emplace({source.dtype, constant->bits()});
  if (is_new) entry->second = store({});
  return entry->second;
}

void ProgramBuilder::call(KernelCall call, const Box& box, const std::vector<Source>& operands,
                          const std::vector<Source>& results) {
  IndexMap to_box = identity_map(static_cast<int>(box.size()));
  for (std::size_t loop = 0; loop < box.size(); ++loop) to_box[loop].offset = box[loop].begin;
  const auto localize = [&](const std::vector<Source>& sources) {
    std::vector<Access> accesses;
    accesses.reserve(sources.size());
    for (const Source& source : sources) {
      accesses.push_back(std::get<Access>(source.through(to_box).elements));
    }
    return accesses;
  };
  program.instructions.push_back(
      {std::move(call), sizes_of(box), localize(operands), localize(results), node});
}

// Axes of one element get no loop, so that loops over the same elements look the same.
LoopBuilder::LoopBuilder(ProgramBuilder& builder, const Box& box) : builder_(builder) {
  to_box_.reserve(box.size());
  for (const Interval interval : box) {
    IndexExpr& expr = to_box_.emplace_back(IndexExpr{.offset = interval.begin});
    if (interval.size() == 1) continue;
    expr.terms = {{static_cast<int>(instruction_.extents.size())}};
    instruction_.extents.push_back(interval.size());
  }
}

int LoopBuilder::add(ScalarStep step) {
  loop_.steps.push_back(std::move(step));
  return static_cast<int>(loop_.steps.size()) - 1;
}

int LoopBuilder::load(const Source& source) {
  using Kind = ScalarStep::Kind;
  auto [dtype, elements] = source.through(to_box_);
  if (auto* access = std::get_if<Access>(&elements)) {
    instruction_.inputs.push_back(std::move(*access));
    return add({Kind::Load, dtype, static_cast<int>(instruction_.inputs.size()) - 1});
  }
  if (const auto* expr = std::get_if<IndexExpr>(&elements)) {
    return add({.kind = Kind::Position,
                .dtype = dtype,
                .strides = coefficients(*expr, static_cast<int>(instruction_.extents.size())),
                .constant = expr->offset});
  }
  return add({.kind = Kind::Constant, .dtype = dtype, .constant = std::get<Scalar>(elements)});
}

int LoopBuilder::apply(ScalarFunction function, DType dtype, std::span<const int> operands) {
  if (function == ScalarFunction::Cast && loop_.steps[operands[0]].dtype == dtype) {
    return operands[0];
  }
  ScalarStep step{.kind = ScalarStep::Kind::Apply, .dtype = dtype, .function = function};
  std::ranges::copy(operands, step.operands.begin());
  return add(std::move(step));
}

int LoopBuilder::combine(Combiner combiner, int a, int b) {
  return apply(scalar_math::function_of(combiner), loop_.steps[a].dtype, std::array{a, b});
}

void LoopBuilder::store(int step, const Source& destination, std::optional<Combiner> combiner) && {
  Access access = std::get<Access>(destination.through(to_box_).elements);
  // With nothing to reduce, a plain store leaves more to fuse with.
  const auto is_indexed = [](const IndexExpr& expr) { return !expr.terms.empty(); };
  if (std::ranges::count_if(access.map, is_indexed) == std::ssize(instruction_.extents)) {
    combiner.reset();
  }
  const int value = apply(ScalarFunction::Cast, destination.dtype, std::array{step});
  loop_.outputs.push_back({.step = value, .combiner = combiner});
  instruction_.outputs.push_back(std::move(access));
  instruction_.operation = std::move(loop_);
  instruction_.node = builder_.node;
  builder_.program.instructions.push_back(std::move(instruction_));
}

}  // namespace einloom
