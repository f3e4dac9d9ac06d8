#include "einloom/lower/shipment.h"

#include <algorithm>

namespace einloom {

void distribute(const MoveContext& context, const Plan::Move& move,
                FunctionRef<Source(int position, const Box& box)> make) {
  const Placement& need = context.plan.holdings[move.to].placement;
  std::map<Box, Source> made;
  for (const auto& [position, processor, coordinates] : context.shards.members_of(*need.grid)) {
    const auto [entry, is_first] = made.try_emplace(need.box(coordinates));
    if (is_first) entry->second = make(position, entry->first);
    context.shards.at(move.to, processor) = entry->second;
  }
}

Source assemble(const MoveContext& context, const Plan::Move& move, const Box& box,
                const std::vector<Fragment>& fragments) {
  const Placement& have = context.plan.holdings[move.from].placement;
  const auto combiner = have.partial.empty() ? std::nullopt : std::optional(have.combiner);
  return assemble(context.builder, box, context.plan.holdings[move.to].dtype, fragments, combiner,
                  move.fill);
}

void emit_local_move(const MoveContext& context, const Plan::Move& move) {
  const Placement& have = context.plan.holdings[move.from].placement;
  const Exchange exchange(have, context.plan.holdings[move.to].placement);
  distribute(context, move, [&](int position, const Box& box) {
    std::vector<Fragment> fragments;
    for (const auto& [source, piece] : exchange.pieces_for(position)) {
      fragments.push_back({piece, context.shards.at(move.from, have.grid->processors()[source])});
    }
    return assemble(context, move, box, fragments);
  });
}

// Even a rank with nothing to send or receive passes buffers.
Flat::Flat(ProgramBuilder& builder, DType dtype, Index count)
    : dtype_(dtype),
      buffer_(std::get<Access>(builder.allocate(dtype, {{0, std::max<Index>(count, 1)}}).elements)
                  .buffer) {}

Source Flat::view(Index offset, const Box& box) const {
  const Extents strides = row_major_strides(sizes_of(box));
  IndexExpr expr{.offset = offset};
  for (int axis = 0; axis < std::ssize(box); ++axis) {
    if (box[axis].size() == 1) continue;
    expr.terms.push_back({axis, strides[axis]});
    expr.offset -= strides[axis] * box[axis].begin;
  }
  return {dtype_, Access{buffer_, {std::move(expr)}}};
}

Transfer::Range Flat::range(Interval elements) const {
  return {elements.begin * size_of(dtype_), elements.size() * size_of(dtype_)};
}

Flight::Flight(ProgramBuilder& builder, Transfer transfer, const Flat& sent, const Flat& received)
    : instruction_{TransferCall{std::make_shared<const Transfer>(std::move(transfer))},
                   {},
                   {sent.access()},
                   {received.access()},
                   builder.node} {
  // As an output it gets room even if nothing is sent. Open MPI takes equal addresses for in-place.
  builder.program.instructions.emplace_back(instruction_).outputs.push_back(sent.access());
}

void Flight::wait(ProgramBuilder& builder) const {
  Instruction& instruction = builder.program.instructions.emplace_back(instruction_);
  std::get<TransferCall>(instruction.operation).waits = true;
}

}  // namespace einloom
