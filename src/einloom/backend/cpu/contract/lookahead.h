#pragma once

#include <vector>

#include "einloom/backend/cpu/contract/schedule.h"

namespace einloom::cpu::contract {

/// An offset in each cache line of a tensor's box that the schedule asks for ahead of time, in the
/// tensor's own order.
std::vector<Index> lookahead_lines(const Schedule& schedule, Side side);

}  // namespace einloom::cpu::contract
