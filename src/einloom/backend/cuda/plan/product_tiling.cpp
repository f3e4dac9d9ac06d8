#include "einloom/backend/cuda/plan/product_tiling.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace einloom::cuda {
namespace {

constexpr double kCyclesPerSecond = 1.98e9;
constexpr double kCacheBytesPerSecond = 4e12;
constexpr Index kMostProductThreads = 512;
// Every GPU gives a block this much.
constexpr Index kProductSharedBytes = 96 << 10;
constexpr Index kMostSumBytes = 256;  // In a thread's registers.
constexpr double kLongestSerialSum = 1 << 16;

class TilingSearch {
 public:
  TilingSearch(const Product& product, const Target& target)
      : product_(product), target_(target), width_(size_of(product.accumulator)) {}

  ProductTiling run() {
    const auto budgets = [&](const Loops& loops, Index least, Index most, Index factor) {
      Extents all{least};
      while (all.back() < std::min(most, count_of(product_.extents, loops)))
        all.push_back(factor * all.back());
      return all;
    };
    std::set<Extents> seen;
    for (const Index batch : budgets(product_.batch, 1, 64, 4)) {
      for (const Index rows : budgets(product_.rows, 16, 512, 2)) {
        for (const Index columns : budgets(product_.columns, 16, 512, 2)) {
          for (const Index depth : budgets(product_.summed, 8, 64, 2)) {
            const Tile tile =
                Tile::grow(product_.extents,
                           {&product_.out.strides, &product_.lhs.strides, &product_.rhs.strides},
                           [&](const Extents& sizes) {
                             return count_of(sizes, product_.batch) <= batch &&
                                    count_of(sizes, product_.rows) <= rows &&
                                    count_of(sizes, product_.columns) <= columns &&
                                    count_of(sizes, product_.summed) <= depth;
                           });
            if (seen.insert(tile.sizes).second) try_tile(tile);
          }
        }
      }
    }
    return best_.value();
  }

 private:
  ProductTiling::Side side(const Tile& tile, const Loops& loops, Index each) const {
    const Index vector = std::max<Index>(1, 16 / width_);
    // An odd number of vectors spreads consecutive lines over the banks.
    const auto spread = [&](Index count) { return (divide_up(count, vector) | 1) * vector; };
    const Index threads = divide_up(count_of(tile.sizes, loops), each);
    const Index pitch = spread(each * threads);
    return {each, threads, pitch, spread(pitch * count_of(tile.sizes, product_.summed))};
  }

  void try_tile(const Tile& tile) {
    const Extents counts = tile.counts();
    const Index steps = count_of(counts, product_.summed);
    const Index blocks = element_count(counts) / steps;
    const Index wanted =
        std::max<Index>(1, std::min<Index>(2 * target_.multiprocessors / blocks, steps / 4));
    const auto needed =
        static_cast<Index>(std::ceil(product_.count(product_.summed) / kLongestSerialSum));
    const double traffic = traffic_seconds(tile);
    for (const Index rows : {1, 2, 4, 8}) {
      for (const Index columns : {1, 2, 4, 8}) {
        for (const Index parts : std::set{needed, std::max(wanted, needed)}) {
          const Index steps_each = divide_up(steps, parts);
          ProductTiling tiling{tile,
                               side(tile, product_.rows, rows),
                               side(tile, product_.columns, columns),
                               count_of(tile.sizes, product_.batch),
                               count_of(tile.sizes, product_.summed),
                               divide_up(steps, steps_each),
                               std::min<Index>(steps_each, 3)};
          if (rows * columns * width_ > kMostSumBytes || tiling.threads() > kMostProductThreads ||
              shared_bytes(tiling) > kProductSharedBytes)
            continue;
          tiling.seconds = seconds(tiling, blocks, steps_each, traffic);
          if (!best_ || tiling.seconds < best_->seconds) best_ = tiling;
        }
      }
    }
  }

  Index shared_bytes(const ProductTiling& tiling) const {
    const Tile& tile = tiling.tile;
    const Index sums =
        tile.span(tile.padded_strides(moving_loops(tile.extents, product_.out.strides)));
    return std::max(tiling.stages * tiling.stage_size(), sums) * width_;
  }

  // Memory moves in sectors of 32 bytes, which short runs fill only in part. Writing a part of one
  // costs the most.
  double traffic_seconds(const Tile& tile) const {
    const Extents counts = tile.counts();
    double cached = 0;
    double distinct = 0;
    const auto add = [&](const Operand& operand, const Loops& repeating) {
      const auto run =
          static_cast<double>(tile.run_length(operand.strides) * size_of(operand.dtype));
      cached += product_.bytes(operand) * static_cast<double>(count_of(counts, repeating)) *
                (1 + 28 / run) * (&operand == &product_.out && run < 32 ? 2 : 1);
      distinct += product_.bytes(operand) * (1 + 12 / std::max(run, 32.0));
    };
    add(product_.lhs, product_.columns);
    add(product_.rhs, product_.rows);
    add(product_.out, {});
    return std::max(cached / kCacheBytesPerSecond, distinct / kMemoryBytesPerSecond);
  }

  double seconds(const ProductTiling& tiling, Index blocks, Index steps, double traffic) const {
    const auto real = [](Index count) { return static_cast<double>(count); };
    const ProductTiling::Side& rows = tiling.rows;
    const ProductTiling::Side& columns = tiling.columns;
    const double warps = real(tiling.threads() / 32);
    const double words = std::max(1.0, real(width_) / 4);
    const double sums = real(rows.each * columns.each);

    // In cycles of a multiprocessor, which issues four instructions and reads 128 bytes in each.
    const double arithmetic = sums * (product_.accumulator == DType::Float32 ? 1 : 2 * words);
    const double issue =
        (1.1 * arithmetic + real(divide_up(rows.each, 4) + divide_up(columns.each, 4))) / 4;
    const double reads = words * (std::max(1.0, real(rows.each) * (rows.threads > 16 ? 1 : 0.5)) +
                                  std::max(1.0, real(columns.each) / 2));
    const double staged = real(tiling.batch * tiling.depth *
                               (rows.each * rows.threads + columns.each * columns.threads)) /
                          32;
    const double step = warps * (real(tiling.depth) * std::max(issue, reads) + 12) + 2.5 * staged;
    const double cycles = real(steps) * step + warps * (sums * (4 + sums / 16) + 40);

    const double in_turn = real(divide_up(blocks * tiling.parts, target_.multiprocessors));
    const double resident = std::max(
        1.0,
        std::floor(std::min({in_turn, 2048 / (warps * (sums * words + 48)), 64 / warps,
                             real(target_.shared_bytes) / real(shared_bytes(tiling) + 1024)})));
    // Long steps overlap their loads less, and overflow the instruction cache.
    const double stalls = 1 + 3 / (resident * warps) + 0.2 / resident + real(tiling.depth) / 400;
    const double compute = in_turn * cycles * stalls / kCyclesPerSecond;
    const double merging = tiling.parts == 1 ? 0
                                             : kLaunchSeconds + 2 * real(tiling.parts) *
                                                                    product_.bytes(product_.out) /
                                                                    kCacheBytesPerSecond;
    return kLaunchSeconds + std::max(compute, traffic) + 0.3 * std::min(compute, traffic) + merging;
  }

  const Product& product_;
  const Target& target_;
  Index width_;
  std::optional<ProductTiling> best_;
};

}  // namespace

ProductTiling choose_tiling(const Product& product, const Target& target) {
  return TilingSearch(product, target).run();
}

}  // namespace einloom::cuda
