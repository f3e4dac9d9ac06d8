#pragma once

#include "einloom/lower/builder.h"

namespace einloom {

/// Part of a tensor.
struct Fragment {
  Box box;
  Source source;
};

/// Joins fragments, which have one type and lie inside `box`, into one shard of type `dtype`. With
/// a combiner they may overlap, and are combined in order. What none of them has becomes `fill`.
Source assemble(ProgramBuilder& builder, const Box& box, DType dtype,
                const std::vector<Fragment>& fragments, std::optional<Combiner> combiner,
                Scalar fill);

}  // namespace einloom
