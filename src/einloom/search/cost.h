#pragma once

#include <vector>

#include "einloom/search/machine.h"
#include "einloom/shard/usage.h"

namespace einloom::search {

/// What a step of a plan costs the busiest processor.
struct Cost {
  double flops = 0;
  double memory_bytes = 0;    ///< Read and written.
  double received_bytes = 0;  ///< From other processors.
  double compute_seconds = 0;
  double exchange_seconds = 0;

  double seconds() const { return compute_seconds + exchange_seconds; }
  void add(const Cost& other, double times = 1);
};

/// Prices the steps of a program's plans. It reads only what the plan and the signatures say.
class CostModel {
 public:
  /// The graph and the machine must outlive the model.
  CostModel(const GraphData& graph, const Usage& usage, const Machine& machine);

  /// Splitting it into n parts never makes it more than n times cheaper.
  Cost of(const Plan& plan, const Plan::Compute& compute) const;
  Cost of(const Plan& plan, const Plan::Move& move) const;

  /// How many elements of memory lie behind a value: none if it never leaves a fused loop, and
  /// fewer than it has if it is broadcast.
  Index stored_elements(ValueId value) const { return stored_[value]; }

 private:
  const GraphData& graph_;
  const Machine& machine_;
  std::vector<Index> stored_;
};

}  // namespace einloom::search
