#pragma once

#include "einloom/program/host_backend.h"

namespace einloom::cpu {

/// For every pass of prim::Attention.
HostKernel attention_kernel(const BoundCall& bound);

}  // namespace einloom::cpu
