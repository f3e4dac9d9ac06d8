#pragma once

#include <span>
#include <string>
#include <vector>

#include "einloom/backend/cuda/plan/launch.h"

namespace einloom::cuda {

/// A file that kernels include. The build embeds them.
struct KernelHeader {
  const char* name;
  const char* text;
};
std::span<const KernelHeader> kernel_headers();

/// The machine code of each kernel, for a compute capability such as 90. What isn't in the cache
/// folder is compiled on every core.
std::vector<std::string> compile(const std::vector<const Kernel*>& kernels, int capability);

}  // namespace einloom::cuda
