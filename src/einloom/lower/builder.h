#pragma once

#include <map>
#include <optional>
#include <variant>

#include "einloom/program/program.h"

namespace einloom {

/// The elements of a shard, by coordinates of some space: in memory, all the same, or an int64
/// expression. Only the first kind takes up room.
struct Source {
  DType dtype = DType::Bool;
  std::variant<Scalar, Access, IndexExpr> elements;

  /// The same elements by the coordinates of another space, from which `map` leads to this one.
  Source through(const IndexMap& map) const;
};

/// Appends buffers and instructions to a program. Boxes and sources have global coordinates.
class ProgramBuilder {
 public:
  Program program;
  int node = -1;  ///< The origin of the instructions that are added next.

  /// A new buffer for the elements of `box`.
  Source allocate(DType dtype, const Box& box, int slot = Buffer::kArena);
  void mark_rewritten(const Source& source);

  /// Converts to the destination's type.
  void copy(const Source& destination, const Source& source, const Box& box);
  /// destination = destination combined with source.
  void accumulate(const Source& destination, const Source& source, const Box& box,
                  Combiner combiner);
  /// `source` itself if it is in memory, and otherwise a copy that is.
  Source in_memory(const Source& source, const Box& box);

  /// The operands and results, all in memory, go by the coordinates of the factors.
  void call(KernelCall call, const Box& box, const std::vector<Source>& operands,
            const std::vector<Source>& results);

 private:
  std::map<std::pair<DType, Scalar::Bits>, Source> constants_;  // Those that are in memory.
};

/// Builds one FusedLoop over a box. Its methods return the numbers of steps.
class LoopBuilder {
 public:
  LoopBuilder(ProgramBuilder& builder, const Box& box);

  int load(const Source& source);
  int apply(ScalarFunction function, DType dtype, std::span<const int> operands);
  int combine(Combiner combiner, int a, int b);
  /// Converts to the destination's type, and appends the instruction.
  void store(int step, const Source& destination, std::optional<Combiner> combiner = {}) &&;

 private:
  int add(ScalarStep step);

  ProgramBuilder& builder_;
  IndexMap to_box_;
  Instruction instruction_;
  FusedLoop loop_;
};

}  // namespace einloom
