#pragma once

#include <string>
#include <vector>

#include "einloom/base/box.h"
#include "einloom/search/problem.h"

namespace einloom {

/// What a program will do, found without running it or allocating its tensors.
struct Explanation {
  /// A box of a tensor, and who has it.
  struct Tile {
    Box box;
    std::vector<int> processors;  ///< The first few.
  };
  struct Stored {
    std::string name;
    std::string type;  ///< "float32 (io:6,hidden:7)".
    Shape shape;
    std::string split;  ///< "hidden over cols", or "whole".
    Index bytes;        ///< On the first processor.
    Index copies;       ///< How many processors have each tile.
    /// The axes that a picture shows downwards and across, or -1, and their numbers of tiles.
    int down, across;
    Index rows, columns;
    std::vector<std::vector<Tile>> tiles;  ///< The first few rows and columns.
  };
  struct Transfer {
    std::string kind;  ///< "all-reduce over cols".
    std::string tensor;
    Shape shape;
    std::string cause;
    Index bytes;     ///< That the busiest processor receives, each time.
    double seconds;  ///< Each time.
    double times;    ///< More than 1 inside a loop.
  };
  /// Operations that several processors carry out on the same data.
  struct Duplicate {
    std::string operation;  ///< "einsum over (batch:10,io:6)".
    std::string mesh_dimensions;
    Index copies;
    Index count;
    double flops;  ///< Of all `count`, on one processor.
  };
  struct Moment {
    std::string tensor;  ///< That is being computed.
    Index bytes;         ///< Of live temporaries.
  };

  Shape mesh_shape;
  LayoutRules layout;
  std::vector<Stored> variables;
  std::vector<Stored> temporaries;  ///< The largest few.
  std::vector<Transfer> collectives;
  std::vector<Duplicate> duplicates;  ///< The costliest first.

  // Of the busiest processor.
  double flops = 0;
  double received_bytes = 0;
  double compute_seconds = 0;
  double exchange_seconds = 0;

  // Of one process, which has `local_processors`.
  Index local_processors = 1;
  Index variable_bytes = 0;
  Index arena_bytes = 0;
  Index output_bytes = 0;
  std::vector<Moment> timeline;  ///< By instruction.

  /// The fastest layouts besides this one, of those that fit.
  std::vector<search::Candidate> others;
  bool others_are_exact = true;

  double seconds() const { return compute_seconds + exchange_seconds; }
  Index peak_bytes() const { return variable_bytes + arena_bytes; }
};

std::string to_string(const Explanation& explanation);
/// One page that needs no other file and runs no script.
std::string to_html(const Explanation& explanation);

struct Lowered;

/// `lowered` is the problem's request under `topology`. The other layouts come from the problem.
Explanation explain(const search::Problem& problem, const Topology& topology,
                    const Lowered& lowered, int other_layouts = 3);

}  // namespace einloom
