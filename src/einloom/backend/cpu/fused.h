#pragma once

#include <memory>
#include <span>

#include "einloom/program/fused_loop.h"

namespace einloom::cpu {

/// A fused loop planned for vector code and threads. Several threads may run one plan at once.
class FusedPlan {
 public:
  explicit FusedPlan(const FusedLoop& loop);

  /// Each pointer is the address of the element whose coordinates are all zero.
  void run(std::span<void* const> inputs, std::span<void* const> outputs) const;

  class Kernel;

 private:
  std::shared_ptr<const Kernel> kernel_;
};

}  // namespace einloom::cpu
