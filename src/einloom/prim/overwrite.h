#pragma once

#include <optional>

#include "einloom/ir/primitive.h"

namespace einloom::prim {

/// Operand 0, with operand 1 in place of its entry along factor 0 at the index that operand 2
/// holds. Operands 3 and 4, if any, are a Reordering along factor 1. Indices are int64.
///
/// Where operand 0 isn't needed afterwards the result takes its memory, so only what changes is
/// written. It serves while_loop, and like that has no gradient.
class Overwrite final : public Primitive {
 public:
  std::string_view name() const override { return "overwrite"; }
};

/// For the entries from `begin` up to the one that is overwritten: y[…, i, …] = x[…, origin[i], …]
/// along `dim`. Of the indices, only `origin` has that dimension.
struct Reordering {
  Dimension dim;
  Tensor origin;
  Tensor begin;
};

/// `entry` and `index` have any of x's dimensions but `dim`. An index out of range writes nothing.
Tensor overwrite(const Tensor& x, const Tensor& entry, const Tensor& index, const Dimension& dim,
                 const std::optional<Reordering>& reordering = {});

}  // namespace einloom::prim
