#pragma once

#include <memory>

#include "einloom/program/contraction.h"

namespace einloom::cpu {

/// A contraction planned from its strides alone. Several threads may run one plan at once.
class ContractionPlan {
 public:
  explicit ContractionPlan(const Contraction& contraction);

  /// Overwrites the elements of `out` that the loops reach. `out` must not overlap an operand.
  void run(const void* lhs, const void* rhs, void* out) const;

  class Kernel;

 private:
  std::shared_ptr<const Kernel> kernel_;
};

}  // namespace einloom::cpu
