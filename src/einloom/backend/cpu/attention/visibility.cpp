#include "einloom/backend/cpu/attention/visibility.h"

#include <algorithm>
#include <limits>
#include <span>

namespace einloom::cpu::attention {
namespace {

// With these, searching a million keys costs a block about as much as a few hundred visible ones.
constexpr Index kGroupTiles = 64;

using Range = Visibility::Range;

void summarize(const std::vector<std::int32_t>& values, Index size, std::vector<Range>& ranges) {
  ranges.clear();
  for (Index first = 0; first < std::ssize(values); first += size) {
    const auto [low, high] = std::ranges::minmax(
        std::span(values).subspan(first, std::min(size, std::ssize(values) - first)));
    ranges.push_back({low, high});
  }
}

bool overlap(Range a, Range b) { return a.low <= b.high && b.low <= a.high; }

}  // namespace

Visibility::Visibility(const AttentionCall& call, Pointers inputs, Index tile_keys,
                       Index block_queries)
    : call_(call), inputs_(inputs), tile_keys_(tile_keys), block_queries_(block_queries) {
  bands.resize(call.spec.bands.size(), {.memory = std::vector<std::int32_t>(call.keys),
                                        .low = std::vector<std::int32_t>(block_queries),
                                        .high = std::vector<std::int32_t>(block_queries)});
}

const std::int32_t* Visibility::start_of(int operand) const {
  return static_cast<const std::int32_t*>(inputs_[operand]) + call_.inputs[operand].batches[batch_];
}

void Visibility::select_batch(Index batch) {
  batch_ = batch;
  for (std::size_t n = 0; n < bands.size(); ++n) {
    const int operand = call_.spec.bands[n].query + 1;
    const std::int32_t* const values = start_of(operand);
    Band& band = bands[n];
    for (Index j = 0; j < call_.keys; ++j)
      band.memory[j] = values[j * call_.inputs[operand].memory];
    summarize(band.memory, tile_keys_, band.tiles);
    summarize(band.memory, tile_keys_ * kGroupTiles, band.groups);
  }
}

void Visibility::select_queries(Index first) {
  using Limits = std::numeric_limits<std::int32_t>;
  for (std::size_t n = 0; n < bands.size(); ++n) {
    const auto [operand, low, high] = call_.spec.bands[n];
    const std::int32_t* const values = start_of(operand);
    Band& band = bands[n];
    for (Index i = 0; i < block_queries_; ++i) {
      const Index query = std::min(first + i, call_.queries - 1);
      const Index value = values[query * call_.inputs[operand].query];
      const Index from = std::max<Index>(value + low, Limits::min());
      const Index to = std::min<Index>(value + high, Limits::max());
      band.low[i] = static_cast<std::int32_t>(from <= to ? from : Limits::max());
      band.high[i] = static_cast<std::int32_t>(from <= to ? to : Limits::min());
    }
    const auto lows = std::ranges::minmax(band.low);
    const auto highs = std::ranges::minmax(band.high);
    band.some = {lows.min, highs.max};
    band.all = {lows.max, highs.min};
  }

  runs.clear();
  partial_tiles.clear();
  rows = 0;
  const Index tile_count = divide_up(call_.keys, tile_keys_);
  for (Index group = 0; group * kGroupTiles < tile_count; ++group) {
    const auto may_see = [&](const Band& band) { return overlap(band.groups[group], band.some); };
    if (!std::ranges::all_of(bands, may_see)) continue;
    const Index end = std::min(tile_count, (group + 1) * kGroupTiles);
    for (Index tile = group * kGroupTiles; tile < end; ++tile) {
      const Index key = tile * tile_keys_;
      bool is_seen = true;
      bool is_whole = key + tile_keys_ <= call_.keys;
      for (const Band& band : bands) {
        const Range values = band.tiles[tile];
        is_seen &= overlap(values, band.some);
        is_whole &= values.low >= band.all.low && values.high <= band.all.high;
      }
      if (!is_seen) continue;
      if (!is_whole) partial_tiles.push_back({key, rows, tile_keys_});
      if (runs.empty() || runs.back().key + runs.back().count != key)
        runs.push_back({key, rows, 0});
      runs.back().count += tile_keys_;
      rows += tile_keys_;
    }
  }
}

}  // namespace einloom::cpu::attention
