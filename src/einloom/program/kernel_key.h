#pragma once

#include <string>

#include "einloom/program/host_backend.h"

namespace einloom {

// Bytes that are equal for two instructions only if one kernel serves both. A model's layers, and a
// process's processors, mostly repeat each other.

std::string kernel_key(const FusedLoop& loop);
/// For a primitive that has no settings.
std::string kernel_key(const BoundCall& bound);

}  // namespace einloom
