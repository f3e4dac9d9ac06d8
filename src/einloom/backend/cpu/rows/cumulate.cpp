#include "einloom/prim/cumulate.h"

#include "einloom/backend/cpu/rows/kernels.h"
#include "einloom/backend/cpu/rows/nest.h"
#include "einloom/backend/cpu/rows/sum_kernels.h"
#include "einloom/backend/cpu/threads.h"
#include "einloom/prim/parts.h"

namespace einloom::cpu {
namespace {

using namespace rows;

// Columns are scanned in tiles of at most this many, whose sums stay in the first cache.
constexpr Index kTileColumns = 2048;
// Fewer rows than this can't keep the threads busy, so long ones are cut into pieces.
constexpr Index kFewRows = 8;
// A piece's total costs a second read, which only rows that outgrow the caches repay.
constexpr Index kPieceLength = 1 << 17;

template <class T>
class Scan {
 public:
  Scan(const BoundCall& bound, const SumKernels<T>& kernels)
      : kernels_(kernels),
        along_(loops_of(bound, 0)[0]),
        rows_(loops_of(bound, prim::kStageFactors)),
        total_step_(bound.inputs[1].strides[2]),
        earlier_parts_{0, bound.call.origin[1]},
        exclusive_(bound.call.as<prim::Cumulate>()->exclusive) {
    if (bound.call.as<prim::Cumulate>()->reverse) {
      start_ = along_.step * (along_.extent - 1);
      along_.step = along_.step * -1;
      earlier_parts_ = {earlier_parts_.end + 1, bound.extents[2]};
    }
    if (const Offsets step = rows_.inner().step; step.data == 1 && step.out == 1) {
      columns_ = rows_.take_inner();
    }
  }

  void operator()(Pointers inputs, Pointers outputs) const {
    const Index row_bytes = along_.extent * 2 * Index{sizeof(T)};
    if (columns_.extent > 1) {
      const Index wanted = divide_up(thread_count(), rows_.size());
      const Index width = std::min(kTileColumns, round_up(divide_up(columns_.extent, wanted), 16));
      const Index tiles = divide_up(columns_.extent, width);
      share_out(rows_.size() * tiles, row_bytes * width, [&](Index begin, Index end) {
        for (Index tile = begin; tile < end; ++tile) {
          const Index column = tile % tiles * width;
          scan_tile(inputs, outputs, rows_.at(tile / tiles) + columns_.step * column,
                    std::min(width, columns_.extent - column));
        }
      });
    } else if (rows_.size() < kFewRows && along_.extent >= 4 * kPieceLength) {
      rows_.for_each(0, rows_.size(), [&](Offsets at) { scan_pieces(start(inputs, outputs, at)); });
    } else {
      share_out(rows_.size(), row_bytes, [&](Index begin, Index end) {
        rows_.for_each(begin, end, [&](Offsets at) {
          const auto [in, out, sum] = start(inputs, outputs, at);
          kernels_.scan_row(in, along_.step.data, out, along_.step.out, length(), sum);
        });
      });
    }
  }

 private:
  struct Start {
    const T* in;
    T* out;
    Wide<T> sum;
  };

  Index length() const { return along_.extent - (exclusive_ ? 1 : 0); }

  // An exclusive scan is the starting sum, and then an inclusive scan that is one shorter.
  Start start(Pointers inputs, Pointers outputs, Offsets at) const {
    Wide<T> sum = 0;
    for (Index part = earlier_parts_.begin; part < earlier_parts_.end; ++part) {
      sum += static_cast<const Wide<T>*>(inputs[1])[at.second + part * total_step_];
    }
    T* out = static_cast<T*>(outputs[0]) + start_.out + at.out;
    if (exclusive_) *std::exchange(out, out + along_.step.out) = static_cast<T>(sum);
    return {static_cast<const T*>(inputs[0]) + start_.data + at.data, out, sum};
  }

  void scan_tile(Pointers inputs, Pointers outputs, Offsets at, Index width) const {
    Wide<T> sums[kTileColumns];
    for (Index i = 0; i < width; ++i) sums[i] = start(inputs, outputs, at + columns_.step * i).sum;
    const Start first = start(inputs, outputs, at);
    kernels_.scan_columns(first.in, along_.step.data, first.out, along_.step.out, length(), sums,
                          width);
  }

  void scan_pieces(Start row) const {
    const Index pieces = divide_up(length(), kPieceLength);
    const Offsets step = along_.step * kPieceLength;
    std::vector<Wide<T>> sums(pieces, row.sum);
    parallel_for(pieces - 1, [&](Index i) {
      sums[i + 1] = kernels_.total(row.in + i * step.data, along_.step.data, kPieceLength);
    });
    for (Index i = 1; i < pieces; ++i) sums[i] += sums[i - 1];
    parallel_for(pieces, [&](Index i) {
      kernels_.scan_row(row.in + i * step.data, along_.step.data, row.out + i * step.out,
                        along_.step.out, std::min(kPieceLength, length() - i * kPieceLength),
                        sums[i]);
    });
  }

  SumKernels<T> kernels_;
  Loop along_;
  Nest rows_;
  Loop columns_;
  Offsets start_;
  Index total_step_;
  Interval earlier_parts_;
  bool exclusive_;
};

}  // namespace

HostKernel cumulate_kernel(const BoundCall& bound) {
  return visit_sum_kernels(bound.outputs[0].dtype,
                           [&](const auto& kernels) -> HostKernel { return Scan(bound, kernels); });
}

}  // namespace einloom::cpu
