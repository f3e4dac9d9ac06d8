#include "einloom/backend/cuda/plan/loop.h"
#include "einloom/backend/cuda/run/device_program.h"
#include "einloom/program/host_callback.h"

namespace einloom::cuda {

// Kernels pack the inputs densely into one block and unpack the outputs from it, and the block
// travels whole.
Control callback_on_host(const Station& station, const ProgramPlanner& planner,
                         const Instruction& instruction) {
  const Extents& extents = instruction.extents;
  BoundCall bound{std::get<KernelCall>(instruction.operation), extents};
  const std::vector<Region> regions = planner.regions(instruction);
  const int block_slot = static_cast<int>(regions.size());
  Recipe block(station.target);
  std::vector<std::pair<Operand, Operand>> given_and_packed;
  const auto pack = [&](const Access& access) -> StridedAccess {
    // The control is given the address of each region, so each is a slot.
    const int slot = static_cast<int>(given_and_packed.size());
    Operand given = planner.operand(instruction, access);
    given.place = {slot, given.place.offset - regions[slot].place.offset,
                   regions[slot].place.alignment()};
    Operand packed = block.scratch(given.dtype, extents, moving_loops(extents, given.strides));
    packed.place.slot = block_slot;
    given_and_packed.emplace_back(given, packed);
    return {packed.dtype, 0, packed.strides};
  };
  for (const Access& input : instruction.inputs) bound.inputs.push_back(pack(input));
  const Index input_bytes = block.scratch_bytes();
  for (const Access& output : instruction.outputs) bound.outputs.push_back(pack(output));

  Device& device = station.queue.device();
  const std::span operands(given_and_packed);
  Routine packing(device, station.target, [&](Recipe& recipe) {
    for (const auto& [given, packed] : operands.first(bound.inputs.size()))
      plan_copy(recipe, extents, given, packed);
  });
  Routine unpacking(device, station.target, [&](Recipe& recipe) {
    for (const auto& [given, packed] : operands.subspan(bound.inputs.size()))
      plan_copy(recipe, extents, packed, given);
  });
  Routine::load(device, {&packing, &unpacking});

  return [&queue = station.queue, kernel = callback_kernel(bound, station.host), given_and_packed,
          packing, unpacking, input_bytes,
          bytes = block.scratch_bytes()](Pointers inputs, Pointers outputs, Lockstep& lockstep) {
    lockstep.attempt([&] {
      const Block there = queue.allocate(bytes, "the operands of a callback");
      const Block here = einloom::allocate(bytes, "the operands of a callback");
      std::vector<void*> slots(inputs.begin(), inputs.end());
      slots.insert(slots.end(), outputs.begin(), outputs.end());
      slots.push_back(there.get());
      packing.run({slots}, queue.stream());
      queue.download(here.get(), there.get(), input_bytes);
      queue.finish();
      std::vector<void*> copies;
      copies.reserve(given_and_packed.size());
      for (const auto& operand : given_and_packed)
        copies.push_back(here.get() + operand.second.place.offset);
      kernel(Pointers(copies).first(inputs.size()), Pointers(copies).subspan(inputs.size()));
      queue.upload(there.get() + input_bytes, here.get() + input_bytes, bytes - input_bytes);
      unpacking.run({slots}, queue.stream());
    });
  };
}

}  // namespace einloom::cuda
