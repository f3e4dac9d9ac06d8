#pragma once

#include "einloom/program/host_backend.h"

namespace einloom::reference {

/// The transform as its defining sum.
HostKernel fft_kernel(const BoundCall& bound);

}  // namespace einloom::reference
