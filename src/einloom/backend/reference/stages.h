#pragma once

#include "einloom/program/host_backend.h"

namespace einloom::reference {

HostKernel cumulate_kernel(const BoundCall& bound);
/// Serves TopK and MergeTopK.
HostKernel top_k_kernel(const BoundCall& bound);

}  // namespace einloom::reference
