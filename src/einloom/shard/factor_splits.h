#pragma once

#include <vector>

#include "einloom/ir/signature.h"
#include "einloom/shard/placement.h"

namespace einloom {

/// Splits each factor by the rule for its name; those of the result choose first. A mesh axis that
/// a whole factor can't use goes to the parallel factor with the longest parts, which makes an
/// all-gather an all-to-all. Mesh axes that are still free then stay on the axes of `inherited`,
/// which are the first factors.
std::vector<Split> split_factors(const Grid& grid, const std::vector<Factor>& factors,
                                 const Placement* inherited = nullptr);

/// Leaves the reduced factors of a scatter whole, if fetching the updates and indices moves fewer
/// elements than adding up partial results would: as for the gradient of a large embedding.
void avoid_sparse_partials(const Grid& grid, const Signature& scatter, std::vector<Split>& splits);

}  // namespace einloom
