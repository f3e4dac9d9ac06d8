#include "einloom/backend/cpu/backend.h"

#include <algorithm>

#include "einloom/backend/cpu/attention.h"
#include "einloom/backend/cpu/contraction.h"
#include "einloom/backend/cpu/fft/kernels.h"
#include "einloom/backend/cpu/fused.h"
#include "einloom/backend/cpu/row_blocks.h"
#include "einloom/backend/cpu/rows/kernels.h"
#include "einloom/base/fail.h"
#include "einloom/prim/attention.h"
#include "einloom/prim/contract.h"
#include "einloom/prim/cumulate.h"
#include "einloom/prim/fft.h"
#include "einloom/prim/gather.h"
#include "einloom/prim/top_k.h"
#include "einloom/program/host_backend.h"

namespace einloom::cpu {
namespace {

HostKernel contract_kernel(const BoundCall& bound) {
  const StridedAccess& lhs = bound.inputs[0];
  const StridedAccess& rhs = bound.inputs[1];
  const StridedAccess& out = bound.outputs[0];
  Contraction contraction{{}, lhs.dtype, rhs.dtype, bound.call.accumulator, out.dtype};
  for (std::size_t i = 0; i < bound.extents.size(); ++i) {
    contraction.loops.push_back({bound.extents[i], lhs.strides[i], rhs.strides[i], out.strides[i]});
  }
  return [plan = ContractionPlan(contraction)](Pointers inputs, Pointers outputs) {
    plan.run(inputs[0], inputs[1], outputs[0]);
  };
}

class CpuBackend final : public HostBackend {
 public:
  HostKernel kernel_for(const FusedLoop& loop) const override {
    return
        [plan = FusedPlan(loop)](Pointers inputs, Pointers outputs) { plan.run(inputs, outputs); };
  }

  HostKernel kernel_for(const BoundCall& bound) const override {
    if (bound.call.as<prim::Fft>() != nullptr) return fft_kernel(bound);
    if (bound.call.as<prim::Attention>() != nullptr) return attention_kernel(bound);
    if (bound.call.as<prim::Contract>() != nullptr) return contract_kernel(bound);
    if (bound.call.as<prim::Gather>() != nullptr) return gather_kernel(bound);
    if (bound.call.as<prim::Scatter>() != nullptr) return scatter_kernel(bound);
    if (bound.call.as<prim::Cumulate>() != nullptr) return cumulate_kernel(bound);
    if (bound.call.as<prim::TopK>() != nullptr) return top_k_kernel(bound);
    if (bound.call.as<prim::MergeTopK>() != nullptr) return merge_top_k_kernel(bound);
    fail("the CPU back end has no kernel for {}", bound.call.primitive->name());
  }

  std::vector<JoinedKernel> joined_kernels(const Program& program) const override {
    std::vector<JoinedKernel> joined = join_by_row_blocks(program);
    for (JoinedKernel& planes : join_ffts_by_planes(program)) {
      // Both may want the copies that follow a transform.
      std::erase_if(joined, [&](const JoinedKernel& run) {
        return !intersect(run.instructions, planes.instructions).empty();
      });
      joined.push_back(std::move(planes));
    }
    std::ranges::sort(joined, {}, [](const JoinedKernel& run) { return run.instructions.begin; });
    return joined;
  }
};

}  // namespace

const HostBackend& backend() {
  static const CpuBackend instance;
  return instance;
}

}  // namespace einloom::cpu
