#pragma once

#include <span>

#include "einloom/backend/cpu/fused/lookahead.h"
#include "einloom/backend/cpu/fused/tile_program.h"

namespace einloom::cpu::fused {

/// Steps through consecutive tiles, in the calling thread's scratch memory. A thread has one runner
/// at a time.
class TileRunner {
 public:
  /// Starts at tile number `first`.
  TileRunner(const TileProgram& program, std::span<void* const> inputs,
             std::span<void* const> outputs, Index first, Lookahead lookahead = {});

  TileRunner(const TileRunner&) = delete;
  ~TileRunner();

  /// Runs the next tiles of a program without reductions.
  void map(Index tiles);

  /// Runs the next tiles, which are all in one group, and keeps their totals.
  void reduce(Index tiles);

  /// Runs the next groups, and stores their totals.
  void reduce_groups(Index groups);

  /// Copies the totals to total_bytes() of memory.
  void save_totals(std::byte* to);
  /// Makes the totals the combination of `count` saved ones.
  void merge_totals(const std::byte* saved, Index count);
  /// Writes the totals to the outputs, at the group of the last tile run.
  void store_totals();

  static Index total_bytes(const TileProgram& program);

 private:
  struct Size {
    Index rows;
    Index columns;
  };

  std::byte* at(int slot) const;
  void measure_tile();
  int step_grid();
  int next_tile();
  void run_next_tile();
  void reduce_tile(const Reduction& reduction, int into);
  Index fold_rows(Index tiles);
  Size totals_size() const;
  Index accumulated_count() const;
  void clear(int Reduction::* totals, Index count);
  void accumulate(int Reduction::* into, int Reduction::* from, Index count);

  const TileProgram& program_;
  std::uintptr_t* slots_;
  Index* coordinates_;
  std::array<Size, kSpanCount> sizes_;
  bool started_ = false;
  Lookahead lookahead_;
  int Reduction::* totals_ = &Reduction::totals;  ///< The register that has the totals.
};

}  // namespace einloom::cpu::fused
