#pragma once

#include <variant>
#include <vector>

#include "einloom/prim/input.h"
#include "einloom/program/program.h"
#include "einloom/shard/plan.h"

namespace einloom {

/// A box of a variable that this process stores.
struct VariableShard {
  int variable;
  Box box;

  auto operator<=>(const VariableShard&) const = default;
};

struct FeedSlot {
  std::string name;
  DType dtype;
  Shape shape;
  Extents sizes;  ///< Of the array: the shape's, or those of this rank's part.
};

struct OutputSlot {
  std::string name;
  DType dtype;
  Extents sizes;
};

struct ArenaSlot {};

/// What the caller puts in a slot of a program. An Array is a constant.
using Slot =
    std::variant<ArenaSlot, Array, FeedSlot, VariableShard, prim::RuntimeNumber, OutputSlot>;

struct Lowered {
  Plan plan;
  Program program;
  std::vector<Slot> slots;  ///< The outputs come in their order.
};

/// The program of all the processors in this process. Those that would compute the same box share
/// it. Without `optimize`, each node and shard keeps its own instruction and buffer.
Lowered lower(const GraphData& graph, const Topology& topology, const Request& request,
              bool optimize = true);

}  // namespace einloom
