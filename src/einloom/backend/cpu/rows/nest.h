#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "einloom/base/function_ref.h"
#include "einloom/base/memory.h"
#include "einloom/program/host_backend.h"

namespace einloom::cpu::rows {

/// Element offsets or strides in a kernel's first input, second input and last output.
struct Offsets {
  Index data = 0;
  Index second = 0;
  Index out = 0;

  Offsets operator+(Offsets other) const {
    return {data + other.data, second + other.second, out + other.out};
  }
  Offsets operator*(Index count) const { return {data * count, second * count, out * count}; }
  bool operator==(const Offsets&) const = default;
};

struct Loop {
  Index extent = 1;
  Offsets step;
};

/// The loops of a call, from number `first` on.
std::vector<Loop> loops_of(const BoundCall& bound, int first);

/// Loops in the output's order, without those of extent 1, and merged where their strides allow.
class Nest {
 public:
  Nest() = default;
  explicit Nest(std::vector<Loop> loops);

  Index size() const { return size_; }
  const Loop& inner() const { return inner_; }
  /// Removes the innermost loop.
  Loop take_inner();
  Offsets at(Index point) const;

  /// Calls `visit(first, count)` for each run of the innermost loop between two points.
  template <class Visit>
  void for_each_run(Index begin, Index end, const Visit& visit) const {
    Index skipped = begin % inner_.extent;
    for (Index line = begin / inner_.extent; begin < end;) {
      // Divisions are spared along the next loop.
      Offsets first = line_at(line);
      const Loop next = outer_.empty() ? Loop() : outer_.back();
      for (Index left = next.extent - line % next.extent; left > 0 && begin < end; --left, ++line) {
        const Index count = std::min(inner_.extent - skipped, end - begin);
        visit(first + inner_.step * skipped, count);
        first = first + next.step;
        begin += count;
        skipped = 0;
      }
    }
  }

  template <class Visit>
  void for_each(Index begin, Index end, const Visit& visit) const {
    for_each_run(begin, end, [&](Offsets first, Index count) {
      for (Index i = 0; i < count; ++i) visit(first + inner_.step * i);
    });
  }

 private:
  Offsets line_at(Index line) const;

  std::vector<Loop> outer_;
  Loop inner_;
  Index size_ = 1;
};

/// Calls `run(begin, end)` for ranges that cover `count` items, on several threads if the `bytes`
/// that each item touches repay it.
void share_out(Index count, Index bytes, FunctionRef<void(Index, Index)> run);

/// Asks for the cache lines of these bytes, in order, which is several times faster than meeting
/// them at random.
inline void prefetch(const void* first, Index bytes) {
  for (Index byte = 0; byte < bytes; byte += kAlignment) {
    __builtin_prefetch(static_cast<const std::byte*>(first) + byte);
  }
}

/// Random accesses within this many bytes soon find them all in the cache. Beyond it, each is
/// prefetched kLookAhead accesses earlier, which covers the latency of memory.
inline constexpr Index kNearBytes = 256 << 10;
inline constexpr Index kLookAhead = 48;

/// A loop that converts, or with `from` null zeroes, a kernel's whole result.
FusedLoop transfer_loop(const Extents& extents, const StridedAccess* from, const StridedAccess& to);

/// Strides for a dense temporary that has the elements of `access` in the same order, and their
/// number.
std::pair<StridedAccess, Index> dense_like(const Extents& extents, const StridedAccess& access);

}  // namespace einloom::cpu::rows
