#pragma once

// Kernels are compiled once for each target in cmake/vector_targets.cmake, through Highway's
// foreach_target.h, and found with HWY_DYNAMIC_DISPATCH.

#include <string_view>
#include <vector>

namespace einloom::cpu {

/// The vector instructions that kernels use: "AVX-512", "AVX2", "NEON" or "portable".
std::string_view instruction_set();

/// The instruction sets that this processor can run, best first.
std::vector<std::string_view> supported_instruction_sets();

/// For tests: plans made from now on use `name`, and older plans must no longer be run. Throws
/// ValueError unless it is one of supported_instruction_sets(). Not safe while kernels run.
void use_instruction_set(std::string_view name);

}  // namespace einloom::cpu
