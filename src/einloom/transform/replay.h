#pragma once

#include <map>
#include <vector>

#include "einloom/ir/graph_data.h"
#include "einloom/ir/tensor.h"

namespace einloom {

using Substitution = std::map<ValueId, Tensor>;

/// `roots` as they would be if each key of `substitution` were its tensor, which has the same
/// shape, type and mesh. It copies the nodes that depend on one.
std::vector<Tensor> replay(const Graph& graph, const std::vector<ValueId>& roots,
                           Substitution substitution);

std::vector<ValueId> ids_of(const std::vector<Tensor>& tensors);

}  // namespace einloom
