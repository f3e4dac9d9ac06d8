#pragma once

// Python's `einloom.auto`.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "einloom/ops/variables.h"
#include "einloom/runtime/explain.h"
#include "einloom/search/search.h"

namespace einloom::search {

enum class Goal : std::uint8_t {
  Memory,  ///< As in Mesh TensorFlow: even splits, and the least peak memory of the whole graph.
  Time,    ///< The least predicted time of the program of the outputs and updates.
};

struct Options {
  Goal objective = Goal::Memory;
  /// Bytes per processor. By default the machine's `memory`, if it has that.
  std::optional<Index> memory_limit;
  /// By default, each variable's latest assignment in the graph.
  std::optional<std::vector<Update>> updates;
  /// The dimensions that these rules name are split so, and over nothing else.
  LayoutRules pinned;
  std::optional<Machine> machine;                 ///< By default Machine::current().
  std::vector<std::string> split_variables_over;  ///< See MeshOptions.
  std::optional<int> max_mesh_shape_dimensions = 2;
  int other_layouts = 3;  ///< How many an explanation lists.
};

struct Choice {
  LayoutRules layout;
  Shape mesh_shape;
  /// False if the search ran out of steps, and this is only the best that it found.
  bool is_exact;
};

/// The best layout on a mesh of this shape. It is legal for every tensor of the graph.
Choice layout(const Graph& graph, const Shape& mesh_shape, const std::vector<Tensor>& outputs = {},
              const Options& options = {});

/// The best layout and mesh shape for a number of processors.
Choice layout_and_mesh_shape(const Graph& graph, Index num_machines,
                             const std::vector<Tensor>& outputs = {}, const Options& options = {});

/// What a program would do on a mesh with one process per processor, however large. It prepares
/// only the first processor's share. The layout may be "auto".
Explanation explain(const Graph& graph, const Shape& mesh_shape, const LayoutRules& layout,
                    const std::vector<Tensor>& outputs = {}, const Options& options = {});

}  // namespace einloom::search
