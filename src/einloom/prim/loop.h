#pragma once

#include <optional>
#include <vector>

#include "einloom/ir/graph_data.h"
#include "einloom/ir/primitive.h"

namespace einloom::prim {

/// What a loop's body is given anew at each step. Nothing outside the body can use it.
class Parameter final : public Primitive {
 public:
  std::string_view name() const override { return "parameter"; }
};

/// The body of a loop: the nodes of the graph that lead from the first three lists to the last two.
struct LoopBody {
  std::vector<ValueId> carried;
  std::vector<ValueId> sliced;    ///< Each is one entry along the first axis of its operand.
  std::vector<ValueId> captured;  ///< The same at every step. Each stands for its operand.
  std::vector<ValueId> next;      ///< By carried value.
  std::vector<ValueId> stacked;   ///< Each gives one entry along the first axis of its result.
};

/// Runs a body many times, without unrolling it. The operands are the carried values' first values,
/// the sliced tensors and the captured ones; the results are the carried values' last values and
/// the stacked tensors. Its signature is empty, since the body's nodes have their own.
class Loop : public Primitive {
 public:
  Loop(LoopBody body, std::optional<Index> trip_count, bool reverse)
      : body(std::move(body)), trip_count(trip_count), reverse(reverse) {}
  std::string_view name() const override { return trip_count ? "scan" : "while_loop"; }
  bool crosses_meshes() const override { return true; }

  const LoopBody body;
  /// Without one, the loop runs for as long as its last carried value, a bool, is true.
  const std::optional<Index> trip_count;
  const bool reverse;
};

}  // namespace einloom::prim
