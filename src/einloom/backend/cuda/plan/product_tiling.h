#pragma once

#include "einloom/backend/cuda/plan/product.h"
#include "einloom/backend/cuda/plan/tile.h"

namespace einloom::cuda {

/// How blocks and threads share a product. A thread keeps the sums of some rows by some columns of
/// one entry of the tile's batch.
struct ProductTiling {
  /// One operand's tile in shared memory: by entry of the batch, then by step of the sum.
  struct Side {
    Index each;     ///< Of its rows or columns, a thread has so many,
    Index threads;  ///< and so many threads have different ones.
    Index pitch;
    Index batch_pitch;
  };

  Tile tile;
  Side rows;
  Side columns;
  Index batch;  ///< Of the tile, like `depth`.
  Index depth;
  Index parts;   ///< So many blocks share a sum, and a second kernel adds their results.
  Index stages;  ///< The tiles of each operand that shared memory holds.
  double seconds;

  int threads() const {
    return static_cast<int>(round_up(batch * rows.threads * columns.threads, 32));
  }
  Index stage_size() const { return batch * (rows.batch_pitch + columns.batch_pitch); }
};

/// The one with the least predicted time.
ProductTiling choose_tiling(const Product& product, const Target& target);

}  // namespace einloom::cuda
