#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "einloom/backend/cpu/contract/problem.h"

namespace einloom::cpu::contract {

/// How a kernel fills its vectors.
enum class Method : std::uint8_t {
  Tile,      // Along loops of rhs and out, against broadcast elements of lhs: a matrix product.
  Lanewise,  // Along loops of all three tensors: many small products side by side.
  Dot,       // Along summed loops.
  Sum,       // As Dot, where rhs is the same all along them.
  Scalar,    // Not at all, for work too small to repay packing.
  Copy,      // There is no kernel: the packing does it all.
};

/// One term of a sum.
struct Step {
  Index lhs;
  Index rhs;
};

/// One vector. All of its lanes may be read from an operand, but only `lanes` count.
struct Column {
  Offsets offset;
  std::uint64_t lanes;  // A bit for each real number.
};

/// The work of one box, as offsets in bytes. For each batch, row and column, a kernel computes
/// out[batch + row + column] = Σ lhs[batch + row + column + step] · rhs[likewise].
struct Tables {
  std::vector<Offsets> batches;  // Tile only, whose rows don't move rhs.
  std::vector<Offsets> rows;
  std::vector<Step> steps;
  std::vector<Column> columns;
  /// For Dot and Sum, each step starts this many whole vectors. Any column is the part left over.
  Index whole_vectors = 0;
  /// For Tile: whether to finish some columns in every row before starting on the next columns.
  bool columns_outermost = false;
  /// For Tile: whether out is unlikely to be in cache.
  bool prefetch_out = false;
  /// For Tile: the distance in lhs between the rows of each four, if that is always the same.
  Index row_pitch = 0;
  /// For Tile: whether each two steps read neighbours in lhs.
  bool has_paired_steps = false;
};

struct Addresses {
  const std::byte* lhs;
  const std::byte* rhs;
  std::byte* out;
};

/// Cache lines that the next box will need, which Tile asks for a few at a time while it computes.
struct Lookahead {
  const std::byte* start = nullptr;
  std::span<const Index> offsets;
};

struct Work {
  Addresses at;
  bool accumulate = false;  // Whether to add to out, or to overwrite it.
  std::array<Lookahead, 3> lookahead;
};

using Kernel = void (*)(const Tables&, const Work&);

inline constexpr int kLeastSharingRows = 5;

/// The kernels for one type on this processor.
struct Kernels {
  DType operand;
  DType sum;
  int lanes;  // Elements in a vector of sums.
  int tile_rows;
  int tile_columns;
  double cycles;  // For one vector of products.
  Kernel tile;
  Kernel lanewise = nullptr;
  Kernel shared_lanewise = nullptr;  ///< For kLeastSharingRows or more rows that don't move rhs.
  Kernel dot = nullptr;
  Kernel scaled_sum = nullptr;
  Kernel scalar = nullptr;

  /// Some instructions sum a group of narrow products in each lane. They serve only Tile.
  int group = 1;
  /// Interleaves each group of `steps` rows of `length` elements, after one row of initial sums.
  void (*interleave_rhs)(const std::byte* from, std::byte* to, Index steps, Index length) = nullptr;

  Index vector_bytes() const { return lanes * size_of(sum); }
};

/// The type in which kernels keep sums of `accumulator`. Narrow integers wrap alike in 32 bits, and
/// a float sum of zeros and ones, unlike an integer one, never comes back to zero.
constexpr DType sum_type(DType accumulator) {
  if (accumulator == DType::Bool) return DType::Float32;
  if (!is_integer(accumulator)) return accumulator;
  return size_of(accumulator) == 8 ? DType::UInt64 : DType::UInt32;
}

/// Kernels whose operands and sums are all of type `sum`.
const Kernels& kernels_for(DType sum);

/// Kernels that read operands of a half type and sum in float32, or null if there are none.
const Kernels* widening_kernels_for(DType operand);

/// Kernels that multiply two operands of a narrow type as they are, or null if there are none.
const Kernels* grouped_kernels_for(DType operand, DType sum);

}  // namespace einloom::cpu::contract
