#pragma once

#include "einloom/backend/cuda/plan/kernel_writer.h"
#include "einloom/base/function_ref.h"
#include "einloom/program/fused_loop.h"

namespace einloom::cuda {

/// A FusedLoop with the places of its loads and outputs.
struct PlacedLoop {
  FusedLoop loop;
  std::vector<Place> inputs;
  /// Each is converted to its operand's type, after it is reduced. The strides are the loop's.
  std::vector<Operand> outputs;

  Operand input_of(const ScalarStep& load) const {
    return {load.dtype, load.strides, inputs[load.input]};
  }
  /// "add_tanh_sum", for profilers.
  std::string name() const;
};

/// Declares the value of step i as `s<i>`. `source` gives the expression of a load, or of the
/// offset that a position adds to its constant.
void write_steps(KernelWriter& writer, const FusedLoop& loop,
                 FunctionRef<std::string(int step)> source);

}  // namespace einloom::cuda
