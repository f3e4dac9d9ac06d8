#pragma once

#include <cstdint>
#include <span>
#include <tuple>
#include <type_traits>

#include "einloom/base/dtype.h"
#include "einloom/base/extents.h"

namespace einloom::cpu::rows {

/// The type in which long sums are kept.
template <class T>
using Wide = std::conditional_t<std::is_floating_point_v<T>, double, T>;

/// A row of a scatter's updates: its destination, and where it starts.
struct KeyedRow {
  Index key;
  Index offset;
};

/// Vector loops. Steps count elements, and may be negative.
template <class T>
struct SumKernels {
  /// out[i] += in[i · step].
  void (*add_row)(const T* in, Index step, T* out, Index width);
  /// out[i] = Σ in[row.offset + i · step], over one or more rows.
  void (*sum_rows)(const T* in, Index step, std::span<const KeyedRow> rows, T* out, Index width);
  Wide<T> (*total)(const T* in, Index step, Index count);
  /// Running sums that start from `sum`.
  void (*scan_row)(const T* in, Index in_step, T* out, Index out_step, Index count, Wide<T> sum);
  /// The same down `width` adjacent columns, which start from and overwrite `sums`.
  void (*scan_columns)(const T* in, Index in_step, T* out, Index out_step, Index count,
                       Wide<T>* sums, Index width);
};

/// Integers are summed as unsigned, which wraps.
using AllSumKernels = std::tuple<SumKernels<float>, SumKernels<double>, SumKernels<std::uint32_t>,
                                 SumKernels<std::uint64_t>>;

/// For the current instruction set.
AllSumKernels sum_kernels();

/// Calls `visitor` with the kernels for a real type of 32 or 64 bits.
template <class Visitor>
auto visit_sum_kernels(DType dtype, const Visitor& visitor) {
  const auto [floats, doubles, words, double_words] = sum_kernels();
  if (is_float(dtype)) return size_of(dtype) == 4 ? visitor(floats) : visitor(doubles);
  return size_of(dtype) == 4 ? visitor(words) : visitor(double_words);
}

}  // namespace einloom::cpu::rows
