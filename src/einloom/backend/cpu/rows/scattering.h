#pragma once

#include <span>

#include "einloom/backend/cpu/rows/nest.h"
#include "einloom/backend/cpu/rows/sum_kernels.h"

namespace einloom::cpu::rows {

/// The loops of a scatter, with a complex number as a row of two.
struct Scattering {
  /// A row of this many elements repays sorting it, and a call of a vector loop.
  static constexpr Index kWideRow = 16;

  explicit Scattering(const BoundCall& bound);

  /// The destination that an index names; it is in range if it is below hot.extent.
  template <class IndexType>
  static std::uint64_t bin_of(const void* indices, Index at, Index first) {
    return static_cast<std::uint64_t>(static_cast<const IndexType*>(indices)[at]) - first;
  }
  std::uint64_t bin(const void* indices, Index at) const {
    return has_long_indices ? bin_of<std::int64_t>(indices, at, first_index)
                            : bin_of<std::int32_t>(indices, at, first_index);
  }

  /// Whether each index moves a whole row, and a wide one.
  bool has_wide_rows() const { return row.step.second == 0 && row.extent >= kWideRow; }

  /// Sorts the rows of updates by destination, calls `sum` for each destination that has some, on
  /// several threads, and clears the others. So each row of the result is written once.
  using RowSum = FunctionRef<void(std::span<const KeyedRow> terms, void* destination)>;
  void sort_and_sum(const void* indices, void* out, RowSum sum) const;

  Index first_index;
  bool has_long_indices;
  Index out_bytes;  ///< Of a real number.
  Loop hot;
  Loop row;      ///< Contiguous in the result.
  Nest batches;  ///< The result's other loops.
  Nest terms;

 private:
  void sort_and_sum_batch(const void* indices, Offsets at, std::byte* out, RowSum sum) const;
  void clear_rows(std::byte* out, Interval bins) const;
};

/// For updates of a half type, whose sums have that type or float32.
HostKernel half_scatter_kernel(const BoundCall& bound);

}  // namespace einloom::cpu::rows
