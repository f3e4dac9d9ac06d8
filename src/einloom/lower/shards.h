#pragma once

#include <map>
#include <vector>

#include "einloom/lower/builder.h"
#include "einloom/shard/plan.h"

namespace einloom {

/// Where each processor of this process has its elements of each holding of a plan.
class Shards {
 public:
  Shards(const Topology& topology, const Plan& plan)
      : local_(topology.local_processors()), sources_(plan.holdings.size() * local_.size()) {}

  struct Member {
    int position;
    int processor;
    Extents coordinates;
  };
  /// The processors of a grid that live in this process.
  const std::vector<Member>& members_of(const Grid& grid) {
    const auto [entry, is_new] = members_.try_emplace(&grid);
    for (int position = 0; is_new && position < grid.size(); ++position) {
      const int processor = grid.processors()[position];
      if (is_local(processor))
        entry->second.push_back({position, processor, grid.coordinates(position)});
    }
    return entry->second;
  }

  bool is_local(int processor) const { return local_.contains({processor, processor + 1}); }

  Source& at(int holding, int processor) {
    return sources_[holding * local_.size() + processor - local_.begin];
  }

 private:
  Interval local_;
  std::vector<Source> sources_;  // By holding, then by local processor.
  std::map<const Grid*, std::vector<Member>> members_;
};

}  // namespace einloom
