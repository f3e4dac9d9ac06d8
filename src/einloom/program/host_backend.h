#pragma once

#include <functional>

#include "einloom/program/backend.h"

namespace einloom {

/// The address of each operand's element at the first point of the loops.
using Pointers = std::span<void* const>;
using HostKernel = std::function<void(Pointers inputs, Pointers outputs)>;

/// A KernelCall with its strides.
struct BoundCall {
  const KernelCall& call;
  Extents extents;
  std::vector<StridedAccess> inputs;
  std::vector<StridedAccess> outputs;
};

/// One kernel in place of consecutive instructions. Its `inputs` are the inputs and then the
/// outputs of each in turn.
struct JoinedKernel {
  Interval instructions;
  HostKernel kernel;
};

/// A back end that runs one kernel after another, in this process's memory.
class HostBackend : public Backend {
 public:
  std::unique_ptr<Executable> compile(const Program& program,
                                      std::span<const SlotUse> slots) const final;

  virtual HostKernel kernel_for(const FusedLoop& loop) const = 0;
  virtual HostKernel kernel_for(const BoundCall& call) const = 0;
  /// In order, and without overlap.
  virtual std::vector<JoinedKernel> joined_kernels(const Program& /*program*/) const { return {}; }
};

}  // namespace einloom
