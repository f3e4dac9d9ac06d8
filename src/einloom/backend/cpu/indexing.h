#pragma once

#include "einloom/program/host_backend.h"

namespace einloom::cpu {

HostKernel gather_kernel(const BoundCall& bound);
HostKernel scatter_kernel(const BoundCall& bound);

}  // namespace einloom::cpu
