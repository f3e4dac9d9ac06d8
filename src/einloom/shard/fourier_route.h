#pragma once

#include <memory>
#include <vector>

#include "einloom/shard/usage.h"

namespace einloom {

/// How one node of a chain of Fourier transforms runs.
struct FourierStep {
  int node;
  std::shared_ptr<const Primitive> transform;  ///< Its own, or that of another node of the chain.
  std::vector<Split> factors;
};

/// Plans the chain of transforms, along different axes, that starts at node `first`, whose
/// operand's axes are split as `splits` says.
///
/// Complex transforms commute, and nothing else sees the values between them. So the axes that are
/// whole go first, and the mesh axes of each of the others then move to one that is done: an
/// all-to-all for each split axis, whichever they are.
std::vector<FourierStep> route_transforms(const GraphData& graph, const Usage& usage,
                                          const Grid& grid, int first, std::vector<Split> splits);

}  // namespace einloom
