#pragma once

#include "einloom/ir/graph_data.h"
#include "einloom/lower/assemble.h"

namespace einloom {

/// One processor's share of a node. Sources go by their tensor's global coordinates.
struct LocalNode {
  struct Result {
    DType dtype;
    Box box;
  };
  const Node& node;
  std::shared_ptr<const Primitive> primitive;  ///< The plan's, in place of the node's.
  Box factors;
  std::vector<Fragment> operands;  ///< Each with the box that the factors reach.
  std::vector<Result> results;
  std::vector<Source> later_tables;  ///< Of a gather, by its factors: see KernelCall.
};

/// Emits the instructions, if it needs any, of a node other than an Input. Returns its results.
std::vector<Source> emit_local(ProgramBuilder& builder, const LocalNode& local);

}  // namespace einloom
