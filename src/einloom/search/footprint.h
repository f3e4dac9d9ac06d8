#pragma once

#include <string>
#include <vector>

#include "einloom/lower/lower.h"

namespace einloom::search {

/// The memory of one process, read off its lowered program.
struct Footprint {
  struct Tensor {
    ValueId value;
    Index bytes;  ///< Of its largest copy.
  };
  struct Moment {
    int node;     ///< That the instruction came from, or -1.
    Index bytes;  ///< Of the temporaries that live during it.
  };
  Index variable_bytes = 0;
  Index arena_bytes = 0;
  Index output_bytes = 0;        ///< Each call allocates these anew; they aren't part of the peak.
  std::vector<Tensor> tensors;   ///< The largest first.
  std::vector<Moment> timeline;  ///< By instruction.

  Index peak_bytes() const { return variable_bytes + arena_bytes; }
};

Footprint footprint_of(const GraphData& graph, const Lowered& lowered);

/// The topology as its first process sees it. Without a `rank_count`, that has one processor.
Topology first_process(const MeshOptions& shared, const std::map<std::string, MeshOptions>& meshes,
                       std::optional<int> rank_count = {});

/// "1.50 MiB".
std::string in_binary_units(double bytes);

}  // namespace einloom::search
