#pragma once

#include <span>
#include <vector>

#include "einloom/backend/cpu/contraction.h"
#include "einloom/backend/cuda/backend.h"
#include "einloom/base/array.h"
#include "einloom/ops/einsum/resolve.h"
#include "einloom/ops/einsum/schedule.h"
#include "einloom/ops/einsum/types.h"

namespace einloom {

/// The stride of each of `labels` in an array whose axes have the labels `axes`.
Extents strides_by_label(const Labels& labels, const Labels& axes, const Extents& strides);

/// A schedule bound to the types and strides of its operands and result. It holds no elements, and
/// several threads may run it at once.
class ArrayContraction {
 public:
  ArrayContraction(const ResolvedEinsum& einsum, Schedule schedule, std::span<const Array> operands,
                   ContractionTypes types, const Extents& result_strides);

  /// Either of these must come before `run`.
  void plan_for_host();
  void plan_for(const Gpu& gpu, const Extents& alignments);

  void run(std::span<const Array> operands, const Array& result,
           const std::optional<Gpu>& gpu) const;

 private:
  /// Strides go with the labels of the value, in the network or in its step.
  struct Layout {
    DType dtype;
    Extents strides;
  };
  struct Kernel {
    cpu::ContractionPlan plan;
    Index result_bytes;  ///< Zero in the last step.
  };

  std::vector<ChainStep> bind_steps(const Extents& sizes) const;
  std::vector<Kernel> plan_kernels(const Extents& sizes) const;
  void run_kernels(std::span<const Kernel> kernels, std::vector<const void*> values,
                   void* result) const;
  void run_slices(std::span<const Array> operands, const Array& result) const;

  Network network_;
  Schedule schedule_;
  DType accumulator_;
  std::vector<Layout> operands_;
  Layout result_;
  Contraction zeros_;  ///< An empty sum for each element of the result.
  bool has_terms_;
  bool starts_from_zeros_;
  std::vector<Kernel> kernels_;  ///< Empty if there are slices: those are planned as they come.
  cuda::Chain chain_;
};

}  // namespace einloom
