#pragma once

#include "einloom/program/host_backend.h"

namespace einloom::reference {

/// For every pass of prim::Attention.
HostKernel attention_kernel(const BoundCall& bound);

}  // namespace einloom::reference
