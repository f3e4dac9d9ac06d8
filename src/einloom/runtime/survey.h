#pragma once

// Internal.

#include <cstdint>
#include <set>
#include <string>

#include "einloom/shard/plan.h"

namespace einloom {

/// A hash that tells whether ranks are doing the same thing.
class Fingerprint {
 public:
  explicit Fingerprint(std::uint64_t start = 0) : value_(start) {}

  Fingerprint& add(std::uint64_t number);
  Fingerprint& add(std::string_view bytes);
  std::uint64_t value() const { return value_; }

 private:
  std::uint64_t value_;
};

/// What a program does on all the ranks together. This rank's own instructions won't tell, since
/// its shards may be empty.
struct Survey {
  std::set<int> variables;  ///< Read or updated.
  std::vector<std::string> feeds;
  bool draws = false;             ///< It uses the step's random numbers.
  std::uint64_t fingerprint = 0;  ///< Zero where there is one rank.
  std::string action;             ///< Such as "run a program of 12 steps".
};

Survey survey(const GraphData& graph, const Topology& topology, const Request& request,
              const Plan& plan);

}  // namespace einloom
