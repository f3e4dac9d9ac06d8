#pragma once

// Internal: phrases that the text and the page of an explanation share.

#include <string>

#include "einloom/runtime/explain.h"

namespace einloom {

/// "1.25 ms".
std::string in_time_units(double seconds);
/// "one processor", or "this process (8 processors)".
std::string memory_owner(const Explanation& explanation);
/// Of the flops of one processor, the share that others repeat, from 0 to 1.
double duplicated_share(const Explanation& explanation);

}  // namespace einloom
