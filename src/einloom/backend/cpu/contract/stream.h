#pragma once

#include <memory>

#include "einloom/backend/cpu/contract/schedule.h"

namespace einloom::cpu::contract {

/// A few vectors times a large matrix of float32 or a half type, as in each step of decoding. Every
/// thread reads long rows in the order of memory, which comes closer to its bandwidth than tiles
/// do. Null for any other problem.
std::unique_ptr<Stage> plan_stream(const Problem& problem, const Machine& machine);

}  // namespace einloom::cpu::contract
