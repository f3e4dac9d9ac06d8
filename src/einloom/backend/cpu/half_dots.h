#pragma once

#include "einloom/program/host_backend.h"

namespace einloom::cpu {

/// A kernel for a Contract that is long dot products of half types, such as a matrix times a
/// vector, or else null. With nothing to reuse, widening in registers beats packing.
HostKernel half_dots_kernel(const BoundCall& bound);

}  // namespace einloom::cpu
