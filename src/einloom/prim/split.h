#pragma once

#include "einloom/ir/primitive.h"

namespace einloom::prim {

/// The adjoint of Concat. Like a View, it copies nothing; being one node, it has one gradient,
/// where as many slices would each make a tensor of the operand's size.
class SplitAxis final : public Primitive {
 public:
  explicit SplitAxis(int axis) : axis(axis) {}
  std::string_view name() const override { return "split"; }
  std::vector<Gradient> gradients(const Backward& backward) const override;

  const int axis;
};

/// Cuts an axis into parts of `sizes`, which add up to it. The parts call it `part_name`.
std::vector<Tensor> split(const Tensor& x, int axis, const Extents& sizes,
                          const std::string& part_name);

}  // namespace einloom::prim
