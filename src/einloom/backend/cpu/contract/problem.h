#pragma once

// The contraction engine. A Problem is a nest of loops over three tensors. A Schedule cuts it into
// boxes that fit the caches, and names a kernel and the tensors to pack. A Box holds the tables of
// offsets that the kernel and the packing follow, and a Grid runs the boxes on threads.

#include <array>
#include <cstddef>
#include <vector>

#include "einloom/backend/cpu/contraction.h"

namespace einloom::cpu::contract {

/// Indexes whatever is held once for each tensor.
enum Side : std::uint8_t { kLhs, kRhs, kOut };
inline constexpr std::array kSides{kLhs, kRhs, kOut};

using Offsets = std::array<Index, 3>;

struct Loop {
  Index extent;
  Offsets stride;  // In elements.

  bool is_summed() const { return stride[kOut] == 0; }
};

/// As Contraction, with no extent below two. A copy converts and permutes lhs, and has no rhs.
struct Problem {
  std::vector<Loop> loops;
  std::array<DType, 3> types;
  DType accumulator;
  bool is_copy = false;
};

/// A planned problem.
class Stage {
 public:
  virtual ~Stage() = default;
  virtual void run(const std::byte* lhs, const std::byte* rhs, std::byte* out) const = 0;
};

/// Drops loops of extent one, and joins those that are contiguous in every tensor.
void merge_loops(std::vector<Loop>& loops);

/// Reverses loops so that the largest tensor in each is walked forwards. Returns the element at
/// which each tensor now starts.
Offsets walk_forwards(std::vector<Loop>& loops);

/// How many elements of a tensor the loops reach.
double element_count(const std::vector<Loop>& loops, Side side);

/// Gives a tensor dense strides in their present order, and returns its number of elements.
Index make_dense(std::vector<Loop>& loops, Side side);

}  // namespace einloom::cpu::contract
