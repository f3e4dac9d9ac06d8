#include "einloom/lower/loop_scope.h"

namespace einloom {

int LoopScope::inner_buffer(int buffer, Index step, Use use) {
  std::vector<Buffer>& buffers = inner_.program.buffers;
  const auto [entry, is_new] = lent_.try_emplace({buffer, step}, buffers.size());
  if (is_new) {
    loans_.push_back({buffer, step, use});
    Buffer& outer = outer_.program.buffers[buffer];
    outer.rewritten |= use == Use::Update;
    buffers.push_back(
        {outer.dtype, outer.shape, static_cast<int>(loans_.size()), 0, use == Use::Update});
  }
  return entry->second;
}

Source LoopScope::lend(const Source& source, Use use) {
  const auto* access = std::get_if<Access>(&source.elements);
  if (access == nullptr) return source;
  return {source.dtype, Access{inner_buffer(access->buffer, 0, use), access->map}};
}

Source LoopScope::lend_entry(const Source& source, const Box& box, Use use) {
  if (is_empty(box)) return {source.dtype, Scalar()};
  if (std::holds_alternative<Scalar>(source.elements)) return source;
  const Access access = std::get<Access>(outer_.in_memory(source, box).elements);
  const Index stride = to_strides(outer_.program, {.extents = sizes_of(box)}, access).strides[0];
  IndexMap first_entry = identity_map(static_cast<int>(box.size()) - 1);
  first_entry.insert(first_entry.begin(), IndexExpr());
  return {source.dtype, Access{inner_buffer(access.buffer, stride * size_of(source.dtype), use),
                               compose(access.map, first_entry)}};
}

void LoopScope::finish(std::optional<Index> trip_count, bool reverse, const Source* condition,
                       bool is_collective) && {
  const Source arena = outer_.allocate(DType::UInt8, {{0, inner_.program.arena_bytes + 1}});
  loans_.insert(loans_.begin(), {std::get<Access>(arena.elements).buffer, 0, Use::Write});

  Instruction instruction{.node = outer_.node};
  LoopCall call{.trip_count = trip_count, .reverse = reverse, .is_collective = is_collective};
  for (const auto [buffer, step, use] : loans_) {
    const Access start{buffer, IndexMap(outer_.program.buffers[buffer].shape.size())};
    if (use != Use::Write) instruction.inputs.push_back(start);
    if (use != Use::Read) instruction.outputs.push_back(start);
    const std::size_t count = (use == Use::Read ? instruction.inputs : instruction.outputs).size();
    call.slots.push_back({use != Use::Read, static_cast<int>(count) - 1, step});
  }
  if (condition != nullptr) {
    call.condition_slot = inner_.program.buffers[std::get<Access>(condition->elements).buffer].slot;
  }
  call.body = std::make_shared<Program>(std::move(inner_.program));
  instruction.operation = std::move(call);
  outer_.program.instructions.push_back(std::move(instruction));
}

}  // namespace einloom
