#pragma once

#include <optional>

#include "einloom/backend/cpu/contract/schedule.h"
#include "einloom/backend/cpu/contract/shape.h"

namespace einloom::cpu::contract {

/// The best way to run boxes of this shape, or nothing if they exceed a limit on tables, buffers
/// or caches.
std::optional<Pacing> estimate(const Schedule& schedule, const BoxShape& shape,
                               const Machine& machine);

/// No choice of boxes should take fewer cycles than this. `shape` is that of a single box.
double lower_bound(const Schedule& schedule, const BoxShape& shape, const Machine& machine);

}  // namespace einloom::cpu::contract
