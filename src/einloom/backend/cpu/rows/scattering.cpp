#include "einloom/backend/cpu/rows/scattering.h"

#include <cstring>
#include <ranges>

#include "einloom/backend/cpu/rows/radix_sort.h"

namespace einloom::cpu::rows {

Scattering::Scattering(const BoundCall& bound)
    : first_index(bound.call.origin[0]),
      has_long_indices(bound.inputs[1].dtype == DType::Int64),
      out_bytes(size_of(real_type(bound.outputs[0].dtype))) {
  std::vector<Loop> loops = loops_of(bound, 0);
  if (is_complex(bound.outputs[0].dtype)) {
    for (auto& [extent, step] : loops) step = {2 * step.data, step.second, 2 * step.out};
    loops.push_back({2, {1, 0, 1}});
  }
  hot = loops[0];
  std::vector<Loop> kept;
  std::vector<Loop> summed;
  for (const Loop& loop : std::span(loops).subspan(1)) {
    (loop.step.out == 0 ? summed : kept).push_back(loop);
  }
  batches = Nest(kept);
  terms = Nest(summed);
  if (batches.inner().step.out == 1) row = batches.take_inner();
}

void Scattering::sort_and_sum(const void* indices, void* out, RowSum sum) const {
  share_out(batches.size(), (terms.size() + hot.extent) * row.extent * out_bytes,
            [&](Index begin, Index end) {
              batches.for_each(begin, end, [&](Offsets at) {
                sort_and_sum_batch(indices, at, static_cast<std::byte*>(out) + at.out * out_bytes,
                                   sum);
              });
            });
}

void Scattering::sort_and_sum_batch(const void* indices, Offsets at, std::byte* out,
                                    RowSum sum) const {
  std::vector<KeyedRow> sorted;
  std::vector<KeyedRow> spare;
  sorted.reserve(terms.size());
  terms.for_each(0, terms.size(), [&](Offsets term) {
    const std::uint64_t to = bin(indices, at.second + term.second);
    if (to < hot.extent) sorted.push_back({static_cast<Index>(to), at.data + term.data});
  });
  radix_sort(sorted, spare, hot.extent - 1);

  // Threads share out the rows that are read and those that are written.
  const auto first_row = [&](Index to) {
    return std::ranges::lower_bound(sorted, to, {}, &KeyedRow::key);
  };
  const auto bin_after = [&](Index work) {
    return *std::ranges::partition_point(std::views::iota(Index{0}, hot.extent + 1), [&](Index to) {
      return to + (first_row(to) - sorted.begin()) < work;
    });
  };
  const Index bytes = row.extent * out_bytes;
  share_out(hot.extent + std::ssize(sorted), bytes, [&](Index begin, Index end) {
    Index to = bin_after(begin);
    const Index last = bin_after(end);
    for (auto run = first_row(to), stop = first_row(last); run != stop;) {
      const Index key = run->key;
      const auto next = std::find_if(run, stop, [&](KeyedRow other) { return other.key != key; });
      clear_rows(out, {std::exchange(to, key + 1), key});
      sum({run, next}, out + key * hot.step.out * out_bytes);
      run = next;
    }
    clear_rows(out, {to, last});
  });
}

void Scattering::clear_rows(std::byte* out, Interval bins) const {
  const Index together = hot.step.out == row.extent ? bins.size() : 1;
  for (Index to = bins.begin; to < bins.end; to += together)
    std::memset(out + to * hot.step.out * out_bytes, 0, together * row.extent * out_bytes);
}

}  // namespace einloom::cpu::rows
