#pragma once

#include <optional>

#include "einloom/ir/graph_data.h"
#include "einloom/lower/shards.h"

namespace einloom {

/// The parts of a gather's split table after the first, if the processor at `coordinates` can read
/// them all itself, in one kernel. Then the processors that hold them have nothing to add.
std::optional<std::vector<Source>> later_table_parts(const Program& program, Shards& shards,
                                                     const Plan::Compute& gather, const Node& node,
                                                     const Grid& grid, Extents coordinates);

}  // namespace einloom
