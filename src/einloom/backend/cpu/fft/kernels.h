#pragma once

#include "einloom/program/host_backend.h"

namespace einloom::cpu {

HostKernel fft_kernel(const BoundCall& bound);

/// Finds transforms along one axis whose result only a transform along another reads. Each such
/// pair is done one plane at a time, so that the result between them never leaves the cache.
std::vector<JoinedKernel> join_ffts_by_planes(const Program& program);

}  // namespace einloom::cpu
