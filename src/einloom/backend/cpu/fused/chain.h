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
  // A comparison leaves a mask, whose lanes have all their bits set or none.
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  // These read a second operand z.
  Select,      ///< y where the mask x is set, and else z.
  AddProduct,  ///< x + y · z, rounded twice.
  SubtractProduct,
  // These read no operand.
  Store,
  Sum,  ///< Leaves kUniformCopies numbers in y, whose sum is that of all the blocks.
  Prefetch,
  PrefetchHalves,
  Square,
  Negative,
  Abs,
  Floor,
  Ceil,
  Round,
  Sqrt,
  // Conversions, in chains of float32. A half type has its three in this order.
  StoreInt32,
  LoadFloat16,
  StoreFloat16,
  RoundToFloat16,
  LoadBFloat16,
  StoreBFloat16,
  RoundToBFloat16,
};

struct ChainLink {
  int code;  ///< The operation and which operands are uniform: one number, for one jump.
  int slot;
  int second = -1;  ///< The slot of z, or how many bytes ahead to prefetch.
};

constexpr int chain_code(ChainOperation operation, bool uniform = false,
                         bool second_uniform = false) {
  return 4 * static_cast<int>(operation) + 2 * static_cast<int>(second_uniform) +
         static_cast<int>(uniform);
}

/// `slots` holds the operands' addresses.
using ChainFunction = void (*)(std::span<const ChainLink> links, const std::uintptr_t* slots,
                               Index count);

/// Null for a type that has no chains.
ChainFunction find_chain_kernel(DType dtype);

}  // namespace einloom::cpu::fused
