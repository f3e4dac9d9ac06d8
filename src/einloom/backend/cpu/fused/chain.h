#pragma once

// Cheap arithmetic is bound by stores if each function makes its own pass over a tile. A chain runs
// several in turn on a block of vectors that stays in the processor's registers. Each still rounds
// on its own, so no value changes.

#include <cstdint>
#include <span>

#include "einloom/base/dtype.h"
#include "einloom/base/extents.h"

namespace einloom::cpu::fused {

/// What happens to the block x, given an operand y.
enum class ChainOperation : std::uint8_t {
  Load,
  Add,
  Multiply,
  Subtract,
  SubtractFrom,  ///< y - x.
  Divide,
  DivideInto,  ///< y / x.
  Maximum,
  Minimum,
  // These read no operand.
  Store,
  Square,
  Negative,
  Abs,
  Floor,
  Ceil,
  Round,
  Sqrt,
  // Conversions, in chains of float32. A half type has its three in this order.
  LoadFloat16,
  StoreFloat16,
  RoundToFloat16,
  LoadBFloat16,
  StoreBFloat16,
  RoundToBFloat16,
};

struct ChainLink {
  /// Twice the operation, plus 1 if the operand is uniform: one number, for one jump.
  int code;
  int slot;
};

constexpr int chain_code(ChainOperation operation, bool uniform = false) {
  return 2 * static_cast<int>(operation) + static_cast<int>(uniform);
}

/// `slots` holds the operands' addresses.
using ChainFunction = void (*)(std::span<const ChainLink> links, const std::uintptr_t* slots,
                               Index count);

/// Null for a type that has no chains.
ChainFunction find_chain_kernel(DType dtype);

}  // namespace einloom::cpu::fused
