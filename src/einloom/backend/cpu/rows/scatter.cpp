// Three ways to scatter, chosen by shape alone, so that the sums don't depend on the threads:
// - few updates per destination are added straight to the result;
// - wide or sparse ones are sorted by destination, so that each row of the result is written once;
// - the rest are added up in wide bins.

#include <optional>
#include <ranges>

#include "einloom/backend/cpu/fused.h"
#include "einloom/backend/cpu/rows/kernels.h"
#include "einloom/backend/cpu/rows/nest.h"
#include "einloom/backend/cpu/rows/radix_sort.h"
#include "einloom/backend/cpu/rows/sum_kernels.h"
#include "einloom/base/memory.h"

namespace einloom::cpu {
namespace {

using namespace rows;

// A sum of at most this many terms needs no wider type.
constexpr Index kFewUpdates = 128;
// A row of this many elements repays sorting it, and a call of a vector loop.
constexpr Index kWideRow = 16;
// With this many bins per update, clearing and reading bins costs more than sorting.
constexpr Index kSparseBins = 16;
// Few but long sums are cut into pieces with bins of their own, up to about this many tasks.
constexpr Index kPieceTasks = 16;
constexpr Index kLeastPieceUpdates = 1 << 14;
// The columns of one task, where each has indices of its own.
constexpr Index kTaskColumns = 256;
// Starting a task takes about as long as reading this many bytes.
constexpr Index kSetUpBytes = 512;

// The loops of a scatter, with a complex number as a row of two.
struct Scattering {
  explicit Scattering(const BoundCall& bound)
      : first_index(bound.call.origin[0]), has_long_indices(bound.inputs[1].dtype == DType::Int64) {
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

  // The destination that an index names; it is in range if it is below hot.extent.
  template <class IndexType>
  static std::uint64_t bin_of(const void* indices, Index at, Index first) {
    return static_cast<std::uint64_t>(static_cast<const IndexType*>(indices)[at]) - first;
  }
  std::uint64_t bin(const void* indices, Index at) const {
    return has_long_indices ? bin_of<std::int64_t>(indices, at, first_index)
                            : bin_of<std::int32_t>(indices, at, first_index);
  }

  Index first_index;
  bool has_long_indices;
  Loop hot;
  Loop row;      // Contiguous in the result.
  Nest batches;  // The result's other loops.
  Nest terms;
};

template <class T>
class Scatter : Scattering {
 public:
  Scatter(const BoundCall& bound, const SumKernels<T>& kernels)
      : Scattering(bound), kernels_(kernels) {
    if (terms.size() <= kFewUpdates) {
      clear_.emplace(transfer_loop(bound.extents, nullptr, bound.outputs[0]));
    }
  }

  void operator()(Pointers inputs, Pointers outputs) const {
    T* out = static_cast<T*>(outputs[0]);
    if (clear_) {
      clear_->run({}, outputs);
      for_each_task(1, [&](Index /*slab*/, Offsets at, Interval columns, Interval updates) {
        add_terms(inputs, at, columns, updates, out + at.out, hot.step.out);
      });
    } else if (row.step.second == 0 &&
               (row.extent >= kWideRow || hot.extent / kSparseBins > terms.size())) {
      const Index bytes = (terms.size() + hot.extent) * row.extent * Index{sizeof(T)};
      share_out(batches.size(), bytes, [&](Index begin, Index end) {
        batches.for_each(begin, end, [&](Offsets at) { sort_and_sum(inputs, at, out + at.out); });
      });
    } else {
      sum_in_bins(inputs, out);
    }
  }

 private:
  // A slab is one piece of the terms of one batch; a task is some of its columns.
  template <class Visit>
  void for_each_task(Index pieces, const Visit& visit) const {
    const Index groups = divide_up(row.extent, kTaskColumns);
    const Index bytes = divide_up(terms.size(), pieces) * (row.extent / groups) * 16 + kSetUpBytes;
    share_out(batches.size() * pieces * groups, bytes, [&](Index begin, Index end) {
      for (Index task = begin; task < end; ++task) {
        const Index slab = task / groups;
        const Index column = task % groups * kTaskColumns;
        visit(slab, batches.at(slab / pieces),
              Interval{column, std::min(column + kTaskColumns, row.extent)},
              split_interval({0, terms.size()}, pieces, slab % pieces));
      }
    });
  }

  template <class IndexType, class Sum>
  void add_elements(Pointers inputs, Offsets first, Loop loop, Sum* sums, Index bin_step) const {
    const T* updates = static_cast<const T*>(inputs[0]);
    const void* indices = inputs[1];
    const Index lowest = first_index;
    const Index bins = hot.extent;
    const bool is_far = bins * bin_step * Index{sizeof(Sum)} > kNearBytes;
    if (!is_far && bin_step == 1 && loop.step == Offsets{1, 1, 0}) {
      // The commonest case, in which each spared instruction counts.
      updates += first.data;
      sums += first.out;
#pragma GCC unroll 4
      for (Index i = 0; i < loop.extent; ++i) {
        const std::uint64_t to = bin_of<IndexType>(indices, first.second + i, lowest);
        if (to < bins) [[likely]] {
          sums[to] += updates[i];
        }
      }
      return;
    }
    const Index prefetched = is_far ? loop.extent - kLookAhead : 0;
    for (Index i = 0; i < loop.extent; ++i, first = first + loop.step) {
      if (i < prefetched) {
        const Offsets later = first + loop.step * kLookAhead;
        const std::uint64_t to = bin_of<IndexType>(indices, later.second, lowest);
        if (to < bins) __builtin_prefetch(sums + static_cast<Index>(to) * bin_step + later.out, 1);
      }
      const std::uint64_t to = bin_of<IndexType>(indices, first.second, lowest);
      if (to < bins) sums[static_cast<Index>(to) * bin_step + first.out] += updates[first.data];
    }
  }

  template <class Sum>
  void add_terms(Pointers inputs, Offsets at, Interval columns, Interval updates, Sum* sums,
                 Index bin_step) const {
    const auto add = has_long_indices ? &Scatter::add_elements<std::int64_t, Sum>
                                      : &Scatter::add_elements<std::int32_t, Sum>;
    at = Offsets{at.data, at.second} + row.step * columns.begin;
    terms.for_each_run(updates.begin, updates.end, [&](Offsets first, Index count) {
      const Loop run{count, terms.inner().step};
      if (row.extent == 1) return (this->*add)(inputs, at + first, run, sums, bin_step);
      for (Offsets term = at + first; count-- > 0; term = term + run.step) {
        if (row.step.second != 0) {
          (this->*add)(inputs, term, {columns.size(), row.step}, sums, bin_step);
        } else if (const std::uint64_t to = bin(inputs[1], term.second); to < hot.extent) {
          add_row(static_cast<const T*>(inputs[0]) + term.data,
                  sums + static_cast<Index>(to) * bin_step + term.out, columns.size());
        }
      }
    });
  }

  template <class Sum>
  void add_row(const T* in, Sum* sums, Index width) const {
    if constexpr (std::is_same_v<Sum, T>) {
      if (width >= kWideRow) return kernels_.add_row(in, row.step.data, sums, width);
    }
    for (Index i = 0; i < width; ++i) sums[i] += in[i * row.step.data];
  }

  void sum_in_bins(Pointers inputs, T* out) const {
    const Index pieces = std::bit_floor(static_cast<std::uint64_t>(
        std::clamp(terms.size() / std::max(2 * hot.extent, kLeastPieceUpdates), Index{1},
                   divide_up(kPieceTasks, batches.size()))));
    const Index slab_size = hot.extent * row.extent;
    if (pieces == 1 && batches.size() > 1 && row.extent <= kTaskColumns) {
      return sum_each_batch(inputs, out);
    }
    const Block block = allocate(batches.size() * pieces * slab_size * Index{sizeof(Wide<T>)},
                                 "scatter_add's sums");
    auto* bins = reinterpret_cast<Wide<T>*>(block.get());
    for_each_task(pieces, [&](Index slab, Offsets at, Interval columns, Interval updates) {
      Wide<T>* sums = bins + slab * slab_size;
      const bool is_whole = columns.size() == row.extent;
      for (Index to = 0; to < (is_whole ? 1 : hot.extent); ++to) {
        std::fill_n(sums + to * row.extent + columns.begin, is_whole ? slab_size : columns.size(),
                    0);
      }
      add_terms(inputs, at, columns, updates, sums, row.extent);
    });
    const Index bytes = pieces * row.extent * 12;
    share_out(batches.size() * hot.extent, bytes, [&](Index begin, Index end) {
      for (Index batch = begin / hot.extent; batch * hot.extent < end; ++batch) {
        const Index skipped = batch * hot.extent;
        const Interval own = intersect(Interval{begin - skipped, end - skipped}, {0, hot.extent});
        store_bins(bins + batch * pieces * slab_size, pieces, own, out + batches.at(batch).out);
      }
    });
  }

  // The batches of one task take turns in the same bins, which stay in the cache.
  void sum_each_batch(Pointers inputs, T* out) const {
    const Index bytes = (terms.size() + hot.extent) * row.extent * 16;
    share_out(batches.size(), bytes, [&](Index begin, Index end) {
      std::vector<Wide<T>> sums;
      batches.for_each(begin, end, [&](Offsets at) {
        sums.assign(hot.extent * row.extent, 0);
        add_terms(inputs, at, {0, row.extent}, {0, terms.size()}, sums.data(), row.extent);
        store_bins(sums.data(), 1, {0, hot.extent}, out + at.out);
      });
    });
  }

  void store_bins(Wide<T>* sums, Index pieces, Interval bins, T* out) const {
    const Index width = row.extent;
    for (Index piece = 1; piece < pieces; ++piece) {
      const Wide<T>* more = sums + piece * hot.extent * width;
      for (Index i = bins.begin * width; i < bins.end * width; ++i) sums[i] += more[i];
    }
    const bool is_dense = hot.step.out == width;
    for (Index to = bins.begin; to < (is_dense ? bins.begin + 1 : bins.end); ++to) {
      std::copy_n(sums + to * width, (is_dense ? bins.size() : 1) * width, out + to * hot.step.out);
    }
  }

  void sort_and_sum(Pointers inputs, Offsets at, T* out) const {
    std::vector<KeyedRow> sorted;
    std::vector<KeyedRow> spare;
    sorted.reserve(terms.size());
    terms.for_each(0, terms.size(), [&](Offsets term) {
      const std::uint64_t to = bin(inputs[1], at.second + term.second);
      if (to < hot.extent) sorted.push_back({static_cast<Index>(to), at.data + term.data});
    });
    radix_sort(sorted, spare, hot.extent - 1);

    // Threads share out the rows that are read and those that are written.
    const auto first_row = [&](Index to) {
      return std::ranges::lower_bound(sorted, to, {}, &KeyedRow::key);
    };
    const auto bin_after = [&](Index work) {
      return *std::ranges::partition_point(
          std::views::iota(Index{0}, hot.extent + 1),
          [&](Index to) { return to + (first_row(to) - sorted.begin()) < work; });
    };
    const Index bytes = row.extent * Index{sizeof(T)};
    share_out(hot.extent + std::ssize(sorted), bytes, [&](Index begin, Index end) {
      Index to = bin_after(begin);
      const Index last = bin_after(end);
      for (auto run = first_row(to), stop = first_row(last); run != stop;) {
        const Index key = run->key;
        const auto next = std::find_if(run, stop, [&](KeyedRow other) { return other.key != key; });
        clear_rows(out, {std::exchange(to, key + 1), key});
        kernels_.sum_rows(static_cast<const T*>(inputs[0]), row.step.data, {run, next},
                          out + key * hot.step.out, row.extent);
        run = next;
      }
      clear_rows(out, {to, last});
    });
  }

  void clear_rows(T* out, Interval bins) const {
    if (hot.step.out == row.extent) {
      std::fill_n(out + bins.begin * row.extent, bins.size() * row.extent, 0);
      return;
    }
    for (Index to = bins.begin; to < bins.end; ++to) {
      std::fill_n(out + to * hot.step.out, row.extent, 0);
    }
  }

  SumKernels<T> kernels_;
  std::optional<FusedPlan> clear_;
};

}  // namespace

HostKernel scatter_kernel(const BoundCall& bound) {
  return visit_sum_kernels(
      real_type(bound.outputs[0].dtype),
      [&](const auto& kernels) -> HostKernel { return Scatter(bound, kernels); });
}

}  // namespace einloom::cpu
