#pragma once

#include <string>

#include "einloom/lower/lower.h"

namespace einloom {

/// A program's layouts, collectives, flops and memory, as text.
std::string explain(const GraphData& graph, const Topology& topology, const Lowered& lowered);

}  // namespace einloom
