#pragma once

#include <cstddef>

#include "einloom/base/dtype.h"
#include "einloom/base/extents.h"

namespace einloom::cpu::contract {

/// Some rows of a matrix, each at least a vector long, and the float32 vectors that multiply them.
struct StreamWork {
  const std::byte* matrix;
  Index row_bytes;  ///< From one row to the next.
  Index rows;
  Index width;
  const float* vectors;
  Index vector_pitch;
  Index vector_count;
  float* sums;
  Index sum_pitch;
};

struct StreamKernels {
  /// sums[v, column] = Σ vectors[v, row] · matrix[row, column].
  void (*weigh_rows)(const StreamWork&) = nullptr;
  /// sums[v, row] = Σ vectors[v, column] · matrix[row, column], for at least kDottedRows rows.
  void (*dot_rows)(const StreamWork&) = nullptr;
};

inline constexpr Index kDottedRows = 4;

/// Both are null if there are none for a matrix of this type.
StreamKernels stream_kernels_for(DType matrix);

}  // namespace einloom::cpu::contract
