#include "einloom/backend/reference/backend.h"

#include <map>

#include "einloom/backend/reference/attention.h"
#include "einloom/backend/reference/elements.h"
#include "einloom/backend/reference/fft.h"
#include "einloom/backend/reference/fused.h"
#include "einloom/backend/reference/stages.h"
#include "einloom/base/fail.h"
#include "einloom/prim/attention.h"
#include "einloom/prim/contract.h"
#include "einloom/prim/cumulate.h"
#include "einloom/prim/fft.h"
#include "einloom/prim/gather.h"
#include "einloom/prim/top_k.h"
#include "einloom/program/host_backend.h"

namespace einloom::reference {
namespace {

// Contract, Gather and Scatter all sum terms into their result; they differ in the term.
struct SumOfTerms {
  Extents extents;
  std::vector<StridedAccess> inputs;
  StridedAccess output;
  DType accumulator;
  std::optional<Index> first_index;  // If operand 1 holds indices: the one at factor 0's start.

  void operator()(Pointers in, Pointers out) const {
    if (is_complex(accumulator)) return run<std::complex<double>>(in, out[0]);
    if (is_float(accumulator)) return run<double>(in, out[0]);
    return run<std::uint64_t>(in, out[0]);
  }

  template <class Wide>
  void run(Pointers in, void* out) const {
    std::map<Index, Wide> sums;
    Extents point(extents.size());
    do {
      Wide& sum = sums[offset_at(output.strides, point)];
      const Wide first = read<Wide>(inputs[0], in[0], point);
      if (!first_index) {
        sum += first * read<Wide>(inputs[1], in[1], point);
      } else if (read<Index>(inputs[1], in[1], point) == *first_index + point[0]) {
        sum += first;
      }
    } while (next_position(point, extents));
    for (const auto& entry : sums) {
      Scalar sum(entry.second);
      if (!is_inexact(accumulator)) sum = sum.rounded_to(accumulator);
      visit_dtype(output.dtype,
                  [&]<class T>(T) { static_cast<T*>(out)[entry.first] = sum.as<T>(); });
    }
  }
};

class ReferenceBackend final : public HostBackend {
 public:
  bool wants_optimized() const override { return false; }

  HostKernel kernel_for(const FusedLoop& loop) const override {
    return [loop](Pointers inputs, Pointers outputs) { run_fused_loop(loop, inputs, outputs); };
  }

  HostKernel kernel_for(const BoundCall& bound) const override {
    if (bound.call.as<prim::Attention>() != nullptr) return attention_kernel(bound);
    if (bound.call.as<prim::Cumulate>() != nullptr) return cumulate_kernel(bound);
    if (bound.call.as<prim::TopK>() != nullptr || bound.call.as<prim::MergeTopK>() != nullptr) {
      return top_k_kernel(bound);
    }
    if (bound.call.as<prim::Fft>() != nullptr) return fft_kernel(bound);
    SumOfTerms sum{bound.extents, bound.inputs, bound.outputs[0], bound.call.accumulator};
    if (bound.call.as<prim::Contract>() != nullptr) return sum;
    if (bound.call.as<prim::Gather>() != nullptr || bound.call.as<prim::Scatter>() != nullptr) {
      sum.first_index = bound.call.origin[0];
      return sum;
    }
    fail("the reference back end has no kernel for {}", bound.call.primitive->name());
  }
};

}  // namespace

const Backend& backend() {
  static const ReferenceBackend instance;
  return instance;
}

}  // namespace einloom::reference
