#include "einloom/backend/cuda/plan/tile.h"

#include <algorithm>
#include <ranges>

namespace einloom::cuda {
namespace {

// The least size that needs no more steps than `size` does.
Index evened(Index extent, Index size) { return divide_up(extent, divide_up(extent, size)); }

// `order` is the operand's moving loops.
Index run_along(const Tile& tile, const Extents& strides, const Loops& order) {
  Index run = 1;
  for (const int loop : order | std::views::reverse) {
    if (std::abs(strides[loop]) != run) break;
    run *= tile.sizes[loop];
    if (tile.sizes[loop] < tile.extents[loop]) break;
  }
  return run;
}

}  // namespace

Tile Tile::grow(const Extents& extents, const std::vector<const Extents*>& strides,
                FunctionRef<bool(const Extents&)> fits) {
  Tile tile{extents, Extents(extents.size(), 1)};
  std::vector<Loops> orders;
  orders.reserve(strides.size());
  for (const Extents* operand : strides) orders.push_back(moving_loops(extents, *operand));
  std::vector<bool> is_stuck(extents.size());
  while (true) {
    // The operand with the shortest runs gets its wish; one whose runs can't grow comes last.
    std::pair<bool, Index> best_need;
    int chosen = -1;
    for (std::size_t i = 0; i < orders.size(); ++i) {
      std::pair need{false, run_along(tile, *strides[i], orders[i])};
      for (const int loop : orders[i] | std::views::reverse) {
        if (tile.sizes[loop] == extents[loop]) continue;
        need.first |= is_stuck[loop];
        if (is_stuck[loop]) continue;
        if (chosen < 0 || need < best_need) std::tie(best_need, chosen) = std::pair(need, loop);
        break;
      }
    }
    if (chosen < 0) break;
    const Index before = tile.sizes[chosen];
    tile.sizes[chosen] = std::min(2 * before, extents[chosen]);
    is_stuck[chosen] = !fits(tile.sizes);
    if (is_stuck[chosen]) tile.sizes[chosen] = before;
  }
  for (std::size_t loop = 0; loop < extents.size(); ++loop) {
    const Index step = extents[loop] % 4 == 0 ? 4 : 1;  // Keeps runs aligned.
    tile.sizes[loop] =
        std::min(tile.sizes[loop], round_up(evened(extents[loop], tile.sizes[loop]), step));
  }
  return tile;
}

Index Tile::run_length(const Extents& strides) const {
  return run_along(*this, strides, moving_loops(extents, strides));
}

Extents Tile::counts() const {
  Extents result(extents.size());
  std::ranges::transform(extents, sizes, result.begin(), divide_up);
  return result;
}

Extents Tile::padded_strides(const Loops& loops) const {
  Extents strides(extents.size());
  Index stride = 1;
  for (const int loop : loops | std::views::reverse) {
    if (sizes[loop] == 1) continue;
    strides[loop] = stride;
    stride = stride * sizes[loop] | 1;
  }
  return strides;
}

Index Tile::span(const Extents& strides) const {
  Index last = 0;
  for (std::size_t loop = 0; loop < sizes.size(); ++loop) last += (sizes[loop] - 1) * strides[loop];
  return last + 1;
}

void Tile::write_origin(KernelWriter& writer, std::string_view index, const Loops& loops) const {
  for (const int loop : loops) {
    Extents step(extents.size());
    step[loop] = sizes[loop];
    writer.line("const Offset origin{} = {};", loop, writer.offset(index, counts(), step, loops));
  }
}

void Tile::write_sweep(KernelWriter& writer, const Loops& loops, int threads,
                       FunctionRef<void()> body) const {
  // Threads cover the innermost loops, so the rest of each address is a constant.
  Extents across(extents.size(), 1);
  Index used = 1;
  for (const int loop : loops | std::views::reverse) {
    across[loop] = evened(sizes[loop], std::min(sizes[loop], threads / used));
    used *= across[loop];
  }
  writer.line("if ({} == {} || threadIdx.x < {}) {{", used, threads, used);
  std::string inside = "true";
  int depth = 1;
  for (const int loop : loops) {
    if (sizes[loop] == 1) continue;
    used /= across[loop];
    writer.open_unrolled(fmt::format("pass{}", loop), divide_up(sizes[loop], across[loop]));
    ++depth;
    writer.line("const int at{0} = int(threadIdx.x / {1} % {2}) + {2} * pass{0};", loop, used,
                across[loop]);
    if (sizes[loop] % across[loop] != 0)
      writer.line("if (at{} >= {}) continue;", loop, sizes[loop]);
    if (extents[loop] % sizes[loop] != 0) {
      inside +=
          fmt::format(" && at{0} < {1} - origin{0}", loop, writer.signed_offset(extents[loop]));
    }
  }
  writer.line("const bool is_inside = {};", inside);
  body();
  writer.line("{}", std::string(depth, '}'));
}

std::string Tile::local_offset(const Extents& strides) const {
  std::string sum = "0";
  for (std::size_t loop = 0; loop < sizes.size(); ++loop) {
    if (sizes[loop] > 1 && strides[loop] != 0)
      sum += fmt::format(" + Offset(at{}) * Offset({}LL)", loop, strides[loop]);
  }
  return sum;
}

std::string Tile::global_offset(KernelWriter& writer, const Extents& strides) const {
  writer.cover(extents, strides);
  std::string sum;
  for (const int loop : moving_loops(extents, strides)) {
    sum += fmt::format("origin{} * {} + ", loop, writer.signed_offset(strides[loop]));
  }
  return sum + "(" + local_offset(strides) + ")";
}

}  // namespace einloom::cuda
