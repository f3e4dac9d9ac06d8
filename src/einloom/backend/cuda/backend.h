#pragma once

// All that the runtime sees of CUDA. Without a GPU, or in a build without CUDA, each of these
// throws a ValueError that says so.

#include <functional>

#include "einloom/backend/cuda/gpu.h"
#include "einloom/program/contraction.h"
#include "einloom/program/host_backend.h"

namespace einloom::cuda {

/// At least 1.
int device_count();
/// The bytes that a program's arena and variables can expect to get.
Index usable_memory(int device);

/// A back end with a stream of its own. `host` stores what users' callbacks return. An
/// output whose address is null is computed, but not downloaded.
std::shared_ptr<const Backend> make_backend(int device, bool allows_tf32, const HostBackend& host);

/// Queues its work on a stream, given the addresses of the operands and then the result.
using Chain = std::function<void(Pointers addresses, void* stream)>;

/// `alignments` goes with the addresses: see alignment_of.
Chain plan_chain(const Gpu& gpu, const std::vector<ChainStep>& steps, const Extents& alignments);

/// The alignment that matters to kernels.
inline Index alignment_of(const void* address) {
  const auto bits = reinterpret_cast<std::uintptr_t>(address) | 16;
  return static_cast<Index>(bits & -bits);
}

/// It is for use on the GPU's stream. When it is freed, the GPU first finishes all its work.
Block allocate(const Gpu& gpu, Index bytes, std::string_view purpose);

/// Waits for the work on the GPU's stream.
void finish(const Gpu& gpu);

}  // namespace einloom::cuda
