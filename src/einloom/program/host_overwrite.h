#pragma once

#include "einloom/program/host_backend.h"

namespace einloom {

/// The kernel of prim::Overwrite, made of the back end's own copying loops.
HostKernel overwrite_kernel(const HostBackend& backend, const BoundCall& bound);

}  // namespace einloom
