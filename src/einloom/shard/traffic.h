#pragma once

#include "einloom/shard/plan.h"

namespace einloom {

/// The bytes that all the processors send each other. A while loop counts one step.
Index total_bytes_sent(const GraphData& graph, const Plan& plan);

}  // namespace einloom
