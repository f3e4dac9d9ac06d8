#pragma once

// What one process runs. It has no dimension names and no meshes.

#include <memory>
#include <variant>
#include <vector>

#include "einloom/base/index_map.h"
#include "einloom/ir/primitive.h"
#include "einloom/program/communicator.h"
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
  int node = -1;  ///< The graph's node that it came from, for reports.

  Index bytes() const;
};

/// The element of a buffer that belongs to each point of an instruction's loops.
struct Access {
  int buffer;
  IndexMap map;

  bool operator==(const Access&) const = default;
};

/// A primitive that back ends have a kernel for. The loops are its factors.
///
/// In an optimized program, a gather may have further inputs: the next parts of its table, each
/// with the extent and the strides of the first.
struct KernelCall {
  std::shared_ptr<const Primitive> primitive;
  Extents origin;  ///< The global coordinates of the loops' first point.
  DType accumulator;

  /// Null if the primitive is of another kind.
  template <class Kind>
  const Kind* as() const {
    return dynamic_cast<const Kind*>(primitive.get());
  }
};

struct Program;

/// Runs another program many times. Each access of the instruction is to the start of a buffer,
/// whose elements the body expects in C order.
struct LoopCall {
  /// What one of the body's slots, its arena included, is bound to.
  struct Slot {
    bool is_output;
    int access;
    Index step;  ///< The bytes by which it moves from one step to the next.
  };
  std::shared_ptr<const Program> body;
  std::vector<Slot> slots;
  std::optional<Index> trip_count;
  bool reverse = false;
  int condition_slot =
      0;  ///< Without a trip count: it holds a bool, which is read before each step.
  /// Some rank's body has a transfer, so the ranks vote before each step on whether to go on.
  bool is_collective = false;
};

/// Starts a transfer, or waits for it. Its input is the buffer that is sent from, and its output
/// the one that is received in, each from its start.
struct TransferCall {
  std::shared_ptr<const Transfer> transfer;
  bool waits = false;
};

/// The last point at which a call can fail or be interrupted. No variable is written before it.
struct Commit {};

struct Instruction {
  /// A FusedLoop here lacks its extents and the strides of its loads and outputs: see bind_strides.
  std::variant<FusedLoop, KernelCall, LoopCall, TransferCall, Commit> operation;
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

/// Whether other ranks count on it, so that it must stay even if this one doesn't use its outputs.
bool is_collective(const Instruction& instruction);

/// By buffer, the instructions from its first use to its last; none, if it has no use.
std::vector<Interval> lifetimes_of(const Program& program);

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

/// "einsum", "loop[add tanh]" or "wait for all-gather with ranks 0,1".
std::string name_of(const Instruction& instruction);

/// One line per instruction.
std::string to_string(const Program& program);

}  // namespace einloom
