#include "einloom/backend/cpu/fused.h"

#include "einloom/backend/reference/fused.h"

namespace einloom::cpu {

class FusedPlan::Kernel {
 public:
  FusedLoop loop;
};

FusedPlan::FusedPlan(const FusedLoop& loop) : kernel_(std::make_shared<Kernel>(Kernel{loop})) {}

void FusedPlan::run(std::span<void* const> inputs, std::span<void* const> outputs) const {
  reference::run_fused_loop(kernel_->loop, inputs, outputs);
}

}  // namespace einloom::cpu
