#include "einloom/backend/cpu/contract/move.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <span>

namespace einloom::cpu::contract {
namespace {

// Long enough to hide the overhead of a loop and its remainder; short enough to stay in L1.
constexpr Index kTableLength = 128;

// The offset of each point of `loops`, with the first loop fastest.
std::vector<FromTo> offsets_of(std::span<const MoveLoop> loops) {
  Index count = 1;
  for (const MoveLoop& loop : loops) count *= loop.extent;
  std::vector<FromTo> offsets(count);
  Index filled = 1;
  for (const auto& [extent, stride] : loops) {
    for (Index i = filled; i < filled * extent; ++i) {
      offsets[i] = {offsets[i - filled].from + stride.from, offsets[i - filled].to + stride.to};
    }
    filled *= extent;
  }
  return offsets;
}

template <class Predicate>
std::optional<MoveLoop> take(std::vector<MoveLoop>& loops, const Predicate& matches) {
  const auto found = std::ranges::find_if(loops, matches);
  if (found == loops.end()) return std::nullopt;
  const MoveLoop loop = *found;
  loops.erase(found);
  return loop;
}

// Loops that together are contiguous on one side.
struct Chain {
  Index FromTo::* side;
  Index bytes;
  std::vector<MoveLoop> loops;

  bool grow(std::vector<MoveLoop>& rest) {
    const auto next = take(rest, [&](const MoveLoop& loop) { return loop.stride.*side == bytes; });
    if (!next) return false;
    loops.push_back(*next);
    bytes *= next->extent;
    return true;
  }

  std::vector<Index> rows_on(Index FromTo::* other) const {
    const std::vector<FromTo> offsets = offsets_of(loops);
    std::vector<Index> rows(offsets.size());
    std::ranges::transform(offsets, rows.begin(), other);
    return rows;
  }
};

}  // namespace

Move::Move(std::vector<MoveLoop> loops, Index element_bytes, Far far) {
  std::erase_if(loops, [](const MoveLoop& loop) { return loop.extent == 1; });
  std::ranges::sort(loops, {}, [&](const MoveLoop& loop) {
    return std::abs(far == Far::Source ? loop.stride.from : loop.stride.to);
  });
  tables_.far = far;
  Index& run = tables_.run_bytes;
  run = element_bytes;
  const auto extends_run = [&](const MoveLoop& loop) {
    return loop.stride.from == run && loop.stride.to == run;
  };
  while (const auto loop = take(loops, extends_run)) run *= loop->extent;
  if (!plan_transposition(loops) && !plan_interleaving(loops)) plan_runs(std::move(loops));
}

// A short run counts as one wide element.
bool Move::plan_transposition(std::vector<MoveLoop> loops) {
  const Index width = tables_.run_bytes;
  if (width >= kBlockBytes) return false;
  Chain source{&FromTo::from, width};
  Chain destination{&FromTo::to, width};
  while (true) {
    Chain& shorter = destination.bytes <= source.bytes ? destination : source;
    Chain& longer = &shorter == &source ? destination : source;
    const auto grow = [&](Chain& chain) {
      return chain.bytes < kTableLength * width && chain.grow(loops);
    };
    if (!grow(shorter) && !grow(longer)) break;
  }
  kernel_ = transposition_kernel(width, destination.bytes / width);
  if (kernel_ == nullptr || source.bytes < kBlockBytes) return false;
  tables_.source_rows = destination.rows_on(&FromTo::from);
  tables_.destination_rows = source.rows_on(&FromTo::to);
  tables_.outer = offsets_of(loops);
  return true;
}

// A transposition with a side too short for a block, such as coordinates or colours.
bool Move::plan_interleaving(const std::vector<MoveLoop>& loops) {
  const Index width = tables_.run_bytes;
  for (const bool in_source : {true, false}) {
    const auto together = in_source ? &FromTo::from : &FromTo::to;
    const auto apart = in_source ? &FromTo::to : &FromTo::from;
    const auto across = std::ranges::find_if(
        loops, [&](const MoveLoop& loop) { return loop.stride.*together == width; });
    if (across == loops.end()) continue;
    const MoveLoop rows = *across;
    kernel_ = interleaving_kernel(width, rows.extent, in_source);
    if (kernel_ == nullptr) continue;
    std::vector<MoveLoop> rest = loops;
    rest.erase(rest.begin() + (across - loops.begin()));
    Index length = 1;
    const auto extends_rows = [&](const MoveLoop& loop) {
      return loop.stride.*apart == length * width &&
             loop.stride.*together == length * width * rows.extent;
    };
    while (const auto loop = take(rest, extends_rows)) length *= loop->extent;
    if (length < kInterleavedLength) continue;
    tables_.row_length = length;
    tables_.row_stride = rows.stride.*apart;
    tables_.outer = offsets_of(rest);
    return true;
  }
  return false;
}

void Move::plan_runs(std::vector<MoveLoop> loops) {
  kernel_ = run_kernel(tables_.run_bytes);
  // The inner table is long enough to hide its loop, and both together are as short as can be.
  Index total = 1;
  for (const MoveLoop& loop : loops) total *= loop.extent;
  std::size_t inner = 0;
  for (Index length = 1; inner < loops.size(); length *= loops[inner++].extent) {
    if (length >= kTableLength / 8 && length * loops[inner].extent >= total / length) break;
  }
  tables_.inner = offsets_of(std::span(loops).first(inner));
  tables_.outer = offsets_of(std::span(loops).subspan(inner));
}

}  // namespace einloom::cpu::contract
