#pragma once

#include <cstddef>
#include <vector>

#include "einloom/base/extents.h"

namespace einloom::cpu::contract {

/// A pair of strides or offsets, in bytes.
struct FromTo {
  Index from;
  Index to;
};

struct MoveLoop {
  Index extent;
  FromTo stride;
};

/// A strided copy of a cache-sized box, by element width: all packing, unpacking and permuting.
class Move {
 public:
  /// The side that is not in cache, and so is walked in its own order.
  enum class Far : std::uint8_t { Source, Destination };

  /// The least that a transposition moves at once along either side.
  static constexpr Index kBlockBytes = 16;

  /// The shortest rows worth interleaving with vectors.
  static constexpr Index kInterleavedLength = 16;

  struct Tables {
    std::vector<FromTo> outer;
    // Without a transposition: where each run of `run_bytes` contiguous bytes starts.
    std::vector<FromTo> inner;
    Index run_bytes = 0;
    // With one: element j of source_rows[i] becomes element i of destination_rows[j].
    std::vector<Index> source_rows;
    std::vector<Index> destination_rows;
    // For two or three interleaved rows: their length, and the bytes between them when apart.
    Index row_length = 0;
    Index row_stride = 0;
    Far far = Far::Source;
  };
  using Kernel = void (*)(const Tables&, const std::byte* from, std::byte* to);

  Move(std::vector<MoveLoop> loops, Index element_bytes, Far far);

  void operator()(const std::byte* from, std::byte* to) const { kernel_(tables_, from, to); }

 private:
  bool plan_transposition(std::vector<MoveLoop> loops);
  bool plan_interleaving(const std::vector<MoveLoop>& loops);
  void plan_runs(std::vector<MoveLoop> loops);

  Tables tables_;
  Kernel kernel_ = nullptr;
};

Move::Kernel run_kernel(Index run_bytes);
/// Null if there is none for elements of this width, or for so few source rows.
Move::Kernel transposition_kernel(Index element_bytes, Index source_rows);
/// Null if there is none for so many rows. The rows are interleaved on one side, and apart on the
/// other.
Move::Kernel interleaving_kernel(Index element_bytes, Index rows, bool in_source);

}  // namespace einloom::cpu::contract
