#pragma once

#include <map>
#include <optional>

#include "einloom/backend/cuda/plan/hazards.h"
#include "einloom/backend/cuda/plan/program_planner.h"

namespace einloom::cuda {

/// Finds the small launches of one kernel that can be made together, as an optimizer's steps for
/// many variables can, or the shards of several processors.
class Batcher {
 public:
  /// For the next task, which would get the number `next`: an earlier one that it can join. It
  /// doesn't depend on that or on anything later. `kernel` is null unless it is one such launch.
  std::optional<int> add(const std::vector<Region>& regions, const Kernel* kernel, int next);

 private:
  struct Batch {
    int task;
    Index argument_bytes;
  };
  Hazards hazards_;
  std::vector<int> tasks_;                                 // By their numbers in `hazards_`.
  std::map<std::pair<std::string, Index>, Batch> latest_;  // By source and blocks.
};

}  // namespace einloom::cuda
