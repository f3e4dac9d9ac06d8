#pragma once

#include <memory>

#include "einloom/backend/cpu/contract/schedule.h"

namespace einloom::cpu::contract {

/// Runs a fitted schedule box by box, on threads. The order of every sum is fixed here, so a result
/// never depends on which thread ran what.
std::unique_ptr<Stage> make_grid(Schedule schedule, const Machine& machine);

}  // namespace einloom::cpu::contract
