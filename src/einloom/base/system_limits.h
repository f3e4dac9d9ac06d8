#pragma once

// What Linux lets this process use. `root` is put before /proc and /sys, so that tests can describe
// a machine of their own.

#include <optional>
#include <string>

#include "einloom/base/extents.h"

namespace einloom {

/// The tightest CPU quota or cpuset of this process's control groups, in processors, rounded up.
std::optional<Index> cpu_limit(const std::string& root = "");

/// The bytes that this process could still touch before the machine or a control group runs out.
std::optional<Index> available_memory(const std::string& root = "");

/// How much of a mapping, which starts on a page, isn't in memory yet.
Index untouched_bytes(void* data, Index bytes);

}  // namespace einloom
