#pragma once

#include <memory>
#include <span>

#include "einloom/backend/cpu/fused/lookahead.h"
#include "einloom/program/fused_loop.h"

namespace einloom::cpu {

/// A fused loop planned for vector code and threads. Several threads may run one plan at once.
class FusedPlan {
 public:
  explicit FusedPlan(const FusedLoop& loop);

  /// Each pointer is the address of the element whose coordinates are all zero. Only a caller that
  /// is itself a task may give a lookahead.
  void run(std::span<void* const> inputs, std::span<void* const> outputs,
           fused::Lookahead lookahead = {}) const;

  /// The kernels' passes over whole tiles, each of which takes one burst of a lookahead.
  struct Passes {
    Index count;
    Index points;
  };
  Passes passes() const;

  class Kernel;

 private:
  std::shared_ptr<const Kernel> kernel_;
};

}  // namespace einloom::cpu
