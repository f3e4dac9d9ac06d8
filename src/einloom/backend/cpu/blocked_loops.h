#pragma once

#include <optional>
#include <vector>

#include "einloom/backend/cpu/fused.h"
#include "einloom/base/box.h"
#include "einloom/program/host_backend.h"

namespace einloom::cpu {

/// An access to the first row, in bytes from the start of its buffer.
struct Slab {
  int buffer;
  bool writes;
  Index origin;
  Interval bytes;
  Index row_step;
  Index element_bytes;
  bool is_total = false;      ///< An output that is reduced over the rows.
  Index scratch_offset = -1;  ///< If the buffer is needed only within a block.
};

struct RowLoop {
  FusedLoop loop;  ///< Its first loop runs over the rows.
  std::size_t input_count;
  std::vector<Slab> slabs;  ///< Inputs, then outputs.
};

/// A kernel that takes one block of rows at a time through all the loops. No loop may read a total,
/// or what another writes to a different row.
HostKernel in_row_blocks(std::vector<RowLoop> loops, Index block_rows, Index scratch_bytes);

}  // namespace einloom::cpu
