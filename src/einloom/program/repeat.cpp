#include "einloom/program/repeat.h"

#include "einloom/program/lockstep.h"

namespace einloom {

void bind_step(const LoopCall& call, Index step, Pointers inputs, Pointers outputs,
               std::span<void*> slots) {
  const Index entry = call.reverse ? call.trip_count.value_or(0) - 1 - step : step;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const auto [is_output, access, bytes] = call.slots[i];
    slots[i] = static_cast<std::byte*>((is_output ? outputs : inputs)[access]) + entry * bytes;
  }
}

Control repeat(const LoopCall& call, std::shared_ptr<Executable> body,
               std::function<bool(const void*)> holds) {
  return [call, body = std::move(body), holds = std::move(holds),
          slots = std::vector<void*>(call.slots.size())](Pointers inputs, Pointers outputs,
                                                         Lockstep& lockstep) mutable {
    for (Index step = 0; !call.trip_count || step < *call.trip_count; ++step) {
      bind_step(call, step, inputs, outputs, slots);
      bool stops = true;
      lockstep.attempt([&] { stops = !call.trip_count && !holds(slots[call.condition_slot]); });
      if (call.is_collective ? lockstep.vote(stops) : stops) return;
      body->run(slots, lockstep);
    }
  };
}

}  // namespace einloom
