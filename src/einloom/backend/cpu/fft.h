#pragma once

#include "einloom/program/host_backend.h"

namespace einloom::cpu {

HostKernel fft_kernel(const BoundCall& bound);

}  // namespace einloom::cpu
