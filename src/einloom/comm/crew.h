#pragma once

#include <memory>
#include <vector>

#include "einloom/program/communicator.h"

namespace einloom {

/// Communicators for `size` threads of this process, each of which acts as a rank. Every one of
/// them must make every call, for they wait without a time limit.
std::vector<std::shared_ptr<Communicator>> crew_communicators(int size);

}  // namespace einloom
