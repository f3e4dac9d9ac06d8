#pragma once

// What one process runs. It has no dimension names and no meshes.

#include <memory>
#include <variant>
#include <vector>

#include "einloom/base/index_map.h"
#include "einloom/ir/primitive.h"
#include "einloom/program/fused_loop.h"

namespace einloom {

/// A C-ordered array inside one of the blocks of memory that a call is given.
struct Buffer {
  static constexpr int kArena = 0;

  DType dtype;
  Extents shape;
  int slot = kArena;  ///< The block.
  Index offset = 0;   ///< In bytes.
  /// Some element has more than one value in the course of a call, so the order of uses matters.
  bool rewritten = false;

  Index bytes() const;
};

/// The element of a buffer that belongs to each point of an instruction's loops.
struct Access {
  int buffer;
  IndexMap map;

  bool operator==(const Access&) const = default;
};

/// A primitive that back ends have a kernel for. The loops are its factors.
struct KernelCall {
  std::shared_ptr<const Primitive> primitive;
  Extents origin;  ///< The global coordinates of the loops' first point.
  DType accumulator;
};

struct Instruction {
  /// A FusedLoop here lacks its extents and the strides of its loads and outputs: see bind_strides.
  std::variant<FusedLoop, KernelCall> operation;
  Extents extents;  ///< None is zero.
  std::vector<Access> inputs;
  std::vector<Access> outputs;
  int node = -1;  ///< The graph's node that it came from, for reports.
};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<Instruction> instructions;
  Index arena_bytes = 0;
};

/// An access as a kernel sees it. Both numbers count elements.
struct StridedAccess {
  DType dtype;
  Index offset;
  Extents strides;  ///< By loop.

  bool operator==(const StridedAccess&) const = default;
};

StridedAccess to_strides(const Program& program, const Instruction& instruction,
                         const Access& access);

/// The instruction's FusedLoop, complete.
FusedLoop bind_strides(const Program& program, const Instruction& instruction);

/// One line per instruction.
std::string to_string(const Program& program);

}  // namespace einloom
