// Three ways to scatter, chosen by shape alone, so that the sums don't depend on the threads:
// - few updates per destination are added straight to the result;
// - wide or sparse ones are sorted by destination, so that each row of the result is written once;
// - the rest are added up in wide bins.

#include <optional>

#include "einloom/backend/cpu/fused.h"
#include "einloom/backend/cpu/rows/kernels.h"
#include "einloom/backend/cpu/rows/scattering.h"
#include "einloom/backend/cpu/threads.h"
#include "einloom/base/memory.h"

namespace einloom::cpu {
namespace {

using namespace rows;

// A sum of at most this many terms needs no wider type.
constexpr Index kFewUpdates = 128;
// With this many bins per update, clearing and reading bins costs more than sorting.
constexpr Index kSparseBins = 16;
// Few but long sums are cut into pieces with bins of their own, up to about this many tasks.
constexpr Index kPieceTasks = 16;
constexpr Index kLeastPieceUpdates = 1 << 14;
// With more ranges of bins, reading every update for each would take most of the time.
constexpr Index kMostRanges = 8;
// About as many cache misses as a core can have in flight.
constexpr Index kPickedUpdates = 128;
// The columns of one task, where each has indices of its own.
constexpr Index kTaskColumns = 256;
// Starting a task takes about as long as reading this many bytes.
constexpr Index kSetUpBytes = 512;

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
    } else if (has_wide_rows() ||
               (row.step.second == 0 && hot.extent / kSparseBins > terms.size())) {
      sort_and_sum(inputs[1], out, [&](std::span<const KeyedRow> own, void* destination) {
        kernels_.sum_rows(static_cast<const T*>(inputs[0]), row.step.data, own,
                          static_cast<T*>(destination), row.extent);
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
  void add_elements(Pointers inputs, Offsets first, Loop loop, Sum* sums, Index bin_step,
                    Interval own) const {
    const T* updates = static_cast<const T*>(inputs[0]);
    const void* indices = inputs[1];
    const Index lowest = first_index + own.begin;
    const Index bins = own.size();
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
    // Those in range are picked out without a branch, and their bins prefetched meanwhile.
    for (Index done = 0; done < loop.extent; done += kPickedUpdates) {
      struct Picked {
        Sum* sum;
        T update;
      };
      std::array<Picked, kPickedUpdates> picked;
      Index count = 0;
      for (Index i = std::min(kPickedUpdates, loop.extent - done); i > 0;
           --i, first = first + loop.step) {
        const std::uint64_t to = bin_of<IndexType>(indices, first.second, lowest);
        const Index is_own = to < bins;
        Sum* const sum = sums + (static_cast<Index>(to) & -is_own) * bin_step + first.out;
        __builtin_prefetch(sum, 1);
        picked[count] = {sum, updates[first.data]};
        count += is_own;
      }
      for (const auto [sum, update] : std::span(picked).first(count)) *sum += update;
    }
  }

  template <class Sum>
  auto element_adder() const {
    return has_long_indices ? &Scatter::add_elements<std::int64_t, Sum>
                            : &Scatter::add_elements<std::int32_t, Sum>;
  }

  template <class Sum>
  void add_terms(Pointers inputs, Offsets at, Interval columns, Interval updates, Sum* sums,
                 Index bin_step) const {
    const auto add = element_adder<Sum>();
    at = Offsets{at.data, at.second} + row.step * columns.begin;
    terms.for_each_run(updates.begin, updates.end, [&](Offsets first, Index count) {
      const Loop run{count, terms.inner().step};
      if (row.extent == 1)
        return (this->*add)(inputs, at + first, run, sums, bin_step, {0, hot.extent});
      for (Offsets term = at + first; count-- > 0; term = term + run.step) {
        if (row.step.second != 0) {
          (this->*add)(inputs, term, {columns.size(), row.step}, sums, bin_step, {0, hot.extent});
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
    if (pieces == 1 && batches.size() == 1 && row.extent == 1) return sum_by_ranges(inputs, out);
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

  // Each task reads all the updates, and keeps those for its own range of the bins.
  void sum_by_ranges(Pointers inputs, T* out) const {
    const Index ranges = std::clamp<Index>(hot.extent * Index{sizeof(Wide<T>)} / kNearBytes / 2, 1,
                                           std::min<Index>(thread_count(), kMostRanges));
    parallel_for(ranges, [&](Index range) {
      const Interval own = split_interval({0, hot.extent}, ranges, range);
      const Block block = allocate(own.size() * Index{sizeof(Wide<T>)}, "scatter_add's sums");
      auto* sums = reinterpret_cast<Wide<T>*>(block.get());
      std::fill_n(sums, own.size(), 0);
      terms.for_each_run(0, terms.size(), [&](Offsets first, Index count) {
        (this->*element_adder<Wide<T>>())(inputs, first, {count, terms.inner().step}, sums, 1, own);
      });
      store_bins(sums, 1, {0, own.size()}, out + own.begin * hot.step.out);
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

  SumKernels<T> kernels_;
  std::optional<FusedPlan> clear_;
};

}  // namespace

HostKernel scatter_kernel(const BoundCall& bound) {
  if (is_half(bound.inputs[0].dtype)) return half_scatter_kernel(bound);
  return visit_sum_kernels(
      real_type(bound.outputs[0].dtype),
      [&](const auto& kernels) -> HostKernel { return Scatter(bound, kernels); });
}

}  // namespace einloom::cpu
