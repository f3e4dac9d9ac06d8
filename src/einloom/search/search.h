#pragma once

#include <optional>
#include <vector>

#include "einloom/base/error.h"
#include "einloom/search/problem.h"

namespace einloom::search {

/// Every layout needs more memory than the limit.
class NoLayoutFits : public MemoryError {
 public:
  using MemoryError::MemoryError;
};

/// The ways to arrange `count` processors in dimensions `mesh_0`, `mesh_1`, …, largest first. Those
/// with larger first dimensions come first.
std::vector<Shape> mesh_shapes_of(Index count, std::optional<int> most_dimensions);

/// Mesh TensorFlow's objective: the even layout with the least peak memory for the whole graph, if
/// the request's outputs are never freed.
Outcome least_memory(const Problem& problem);

/// The layout with the least predicted time among those that fit, and up to `count` - 1 slower ones
/// that fit. Throws NoLayoutFits, naming the least that any layout needs and its largest tensors.
Outcome least_time(const Problem& problem, int count = 1);

/// The values that nothing in the graph uses, apart from initializers and the insides of loops.
std::vector<ValueId> final_values(const GraphData& graph);
std::vector<Request::Assignment> latest_assignments(const GraphData& graph);

}  // namespace einloom::search
