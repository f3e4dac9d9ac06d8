#pragma once

#include "einloom/prim/callback.h"
#include "einloom/program/host_backend.h"

namespace einloom {

/// Calls a user's function on arrays over the operands, and checks and stores what it returns.
HostKernel callback_kernel(const BoundCall& given, const HostBackend& backend);

}  // namespace einloom
