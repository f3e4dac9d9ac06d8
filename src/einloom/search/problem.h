#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "einloom/search/machine.h"
#include "einloom/shard/plan.h"

namespace einloom::search {

/// A program, and the meshes and layouts to choose among for it.
struct Problem {
  const GraphData* graph;
  Request request;
  std::vector<Shape> mesh_shapes;  ///< Of equal ones, the first wins.
  /// The dimensions that these rules name are split so, and over nothing else.
  LayoutRules pinned;
  Machine machine;
  std::optional<Index> memory_limit;  ///< Of the first process.
  /// The meshes whose shapes and layouts are not for the search to choose.
  std::map<std::string, MeshOptions> meshes;
  std::vector<std::string> split_variables_over;  ///< See MeshOptions.
  /// How many processes share the processors. By default, each has one.
  std::optional<int> rank_count;

  MeshOptions options_for(const Shape& mesh_shape, const LayoutRules& layout) const {
    return {mesh_shape, layout, {}, split_variables_over};
  }
  bool is_searched(ValueId value) const {
    return !meshes.contains(graph->meshes[graph->values[value].mesh]);
  }
};

struct Candidate {
  Shape mesh_shape;
  LayoutRules layout;
  double seconds = 0;  ///< The time objective's prediction.
  Index peak_bytes = 0;
};

struct Outcome {
  std::vector<Candidate> ranked;  ///< The best first; never empty.
  /// False if the search ran out of steps before it could prove that the first is the best.
  bool is_exact = true;
};

}  // namespace einloom::search
