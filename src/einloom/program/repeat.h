#pragma once

#include "einloom/program/host_backend.h"

namespace einloom {

/// An instruction that a rank runs even after it has failed, because others may wait for it.
using Control = std::function<void(Pointers inputs, Pointers outputs, Lockstep& lockstep)>;

/// The addresses of a loop's slots in one of its steps.
void bind_step(const LoopCall& call, Index step, Pointers inputs, Pointers outputs,
               std::span<void*> slots);

/// Runs a loop step by step. `holds` reads its condition.
Control repeat(const LoopCall& call, std::shared_ptr<Executable> body,
               std::function<bool(const void*)> holds);

}  // namespace einloom
