#include "einloom/program/contraction.h"

#include "einloom/program/host_backend.h"

namespace einloom {

Contraction contraction_of(const BoundCall& bound) {
  const StridedAccess& lhs = bound.inputs[0];
  const StridedAccess& rhs = bound.inputs[1];
  const StridedAccess& out = bound.outputs[0];
  Contraction contraction{{}, lhs.dtype, rhs.dtype, bound.call.accumulator, out.dtype};
  for (std::size_t i = 0; i < bound.extents.size(); ++i) {
    contraction.loops.push_back({bound.extents[i], lhs.strides[i], rhs.strides[i], out.strides[i]});
  }
  return contraction;
}

}  // namespace einloom
