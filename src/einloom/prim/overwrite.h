#pragma once

#include "einloom/ir/primitive.h"

namespace einloom::prim {

/// Operand 0, with operand 1 in place of its entry along factor 0 at the int64 index that operand 2
/// holds. Where operand 0 isn't needed afterwards the result takes its memory, so only that entry
/// is written. It serves while_loop, and like that has no gradient.
class Overwrite final : public Primitive {
 public:
  std::string_view name() const override { return "overwrite"; }
};

/// `entry` and `index` have any of x's dimensions but `dim`. An index out of range changes nothing.
Tensor overwrite(const Tensor& x, const Tensor& entry, const Tensor& index, const Dimension& dim);

}  // namespace einloom::prim
