#pragma once

#include <string>

#include "einloom/ops/einsum/resolve.h"
#include "einloom/ops/einsum/schedule.h"

namespace einloom {

/// How an einsum would run.
class EinsumPath {
 public:
  EinsumPath(ResolvedEinsum einsum, Schedule schedule)
      : einsum_(std::move(einsum)), schedule_(std::move(schedule)) {}

  const Schedule& schedule() const { return schedule_; }
  Path path() const { return to_path(einsum_.network, schedule_.steps); }
  /// The flops of one nest of loops over all labels.
  double naive_flops() const;
  /// A table for people: totals, slices, and each step with its flops and size.
  std::string report() const;

 private:
  ResolvedEinsum einsum_;
  Schedule schedule_;
};

}  // namespace einloom
