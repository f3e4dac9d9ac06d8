#pragma once

#include <array>
#include <vector>

#include "einloom/backend/cpu/contract/schedule.h"

namespace einloom::cpu::contract {

/// For each tensor, an offset in every cache line of a box that is worth asking for ahead of time.
std::array<std::vector<Index>, 3> plan_lookahead(const Schedule& schedule, const Machine& machine);

}  // namespace einloom::cpu::contract
