#pragma once

#include <span>

#include "einloom/program/fused_loop.h"

namespace einloom::reference {

/// Runs a fused loop one point at a time. The pointers are those of cpu::FusedPlan::run.
void run_fused_loop(const FusedLoop& loop, std::span<void* const> inputs,
                    std::span<void* const> outputs);

}  // namespace einloom::reference
