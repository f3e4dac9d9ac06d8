#pragma once

// The primitives that index, accumulate or search along one dimension. No result depends on the
// number of threads.

#include "einloom/program/host_backend.h"

namespace einloom::cpu {

HostKernel gather_kernel(const BoundCall& bound);
HostKernel scatter_kernel(const BoundCall& bound);
HostKernel cumulate_kernel(const BoundCall& bound);
HostKernel top_k_kernel(const BoundCall& bound);
HostKernel merge_top_k_kernel(const BoundCall& bound);

}  // namespace einloom::cpu
