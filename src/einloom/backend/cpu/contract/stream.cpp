#include "einloom/backend/cpu/contract/stream.h"

#include <algorithm>

#include "einloom/backend/cpu/threads.h"
#include "einloom/base/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/contract/stream.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::contract::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// sums[n] = Σ_k vector[k] · matrix[k, n].
void weigh_rows(const float* vector, Index vector_stride, const float* matrix, Index row_stride,
                Index rows, Index width, float* HWY_RESTRICT sums) {
  constexpr Index kAhead = 512;  // 2 KiB, which covers the latency of memory.
  const hn::ScalableTag<float> tag;
  const auto lanes = static_cast<Index>(hn::Lanes(tag));
  const Index ahead = std::min(kAhead, width);
  std::fill_n(sums, width, 0.0F);
  for (Index k = 0; k < rows; ++k) {
    const float* row = matrix + k * row_stride;
    const float weight = vector[k * vector_stride];
    const auto weights = hn::Set(tag, weight);
    Index n = 0;
    for (const auto& [end, offset] :
         {std::pair(width - ahead, ahead), {width, row_stride - width + ahead}}) {
      for (; n + lanes <= end; n += lanes) {
        __builtin_prefetch(row + n + offset);
        const auto sum = hn::MulAdd(weights, hn::LoadU(tag, row + n), hn::LoadU(tag, sums + n));
        hn::StoreU(sum, tag, sums + n);
      }
    }
    for (; n < width; ++n) sums[n] += weight * row[n];
  }
}

}  // namespace einloom::cpu::contract::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::contract {

HWY_EXPORT(weigh_rows);

namespace {

// A smaller matrix isn't worth a second thread, and narrower rows keep their sums in registers.
constexpr Index kLeastElements = 1 << 16;
constexpr Index kLeastWidth = 256;
// Half of L1 for the sums.
constexpr Index kMostWidth = 4096;
// Longer sums are blocked for accuracy, and taller matrices would need many blocks.
constexpr Index kBlockRows = 1024;
constexpr Index kMostRows = 64 * kBlockRows;
// With fewer rows for each thread, adding up the threads' sums would cost as much as they save.
constexpr Index kLeastRows = 32;

class Stream final : public Stage {
 public:
  Stream(const Loop& rows, const Loop& columns, Side matrix, int threads)
      : matrix_(matrix),
        rows_(rows),
        width_(columns.extent),
        strips_(divide_up(width_, kMostWidth)),
        strip_width_(round_up(divide_up(width_, strips_), kAlignment / Index{sizeof(float)})) {
    const Index for_threads = std::min(divide_up(threads, strips_), rows.extent / kLeastRows);
    blocks_ = std::max(for_threads, divide_up(rows.extent, kBlockRows));
  }

  void run(const std::byte* lhs, const std::byte* rhs, std::byte* out) const override {
    const Side other = matrix_ == kLhs ? kRhs : kLhs;
    const auto* matrix = reinterpret_cast<const float*>(matrix_ == kLhs ? lhs : rhs);
    const auto* vector = reinterpret_cast<const float*>(matrix_ == kLhs ? rhs : lhs);
    auto* total = reinterpret_cast<float*>(out);
    const Index pitch = strips_ * strip_width_;
    const Block memory = allocate((blocks_ - 1) * pitch * Index{sizeof(float)}, "partial sums");
    auto* partial = reinterpret_cast<float*>(memory.get());

    parallel_for(blocks_ * strips_, [&](Index task) {
      const Index block = task / strips_;
      const Index column = std::min(task % strips_ * strip_width_, width_);
      const Index first = rows_.extent * block / blocks_;
      const Index count = rows_.extent * (block + 1) / blocks_ - first;
      HWY_DYNAMIC_DISPATCH(weigh_rows)
      (vector + first * rows_.stride[other], rows_.stride[other],
       matrix + first * rows_.stride[matrix_] + column, rows_.stride[matrix_], count,
       std::min(strip_width_, width_ - column),
       (block == 0 ? total : partial + (block - 1) * pitch) + column);
    });
    for (Index block = 1; block < blocks_; ++block) {
      const float* sums = partial + (block - 1) * pitch;
      for (Index n = 0; n < width_; ++n) total[n] += sums[n];
    }
  }

 private:
  Side matrix_;
  Loop rows_;
  Index width_;
  Index strips_;
  Index strip_width_;
  Index blocks_;
};

}  // namespace

std::unique_ptr<Stage> plan_stream(const Problem& problem, const Machine& machine) {
  constexpr DType kType = DType::Float32;
  if (problem.loops.size() != 2 || problem.accumulator != kType ||
      problem.types != std::array{kType, kType, kType}) {
    return nullptr;
  }
  const bool rows_come_first = problem.loops[0].is_summed();
  const Loop& rows = problem.loops[rows_come_first ? 0 : 1];
  const Loop& columns = problem.loops[rows_come_first ? 1 : 0];
  const bool is_left = columns.stride == Offsets{1, 0, 1};
  if (!rows.is_summed() || (!is_left && columns.stride != Offsets{0, 1, 1}) ||
      rows.extent < kLeastRows || rows.extent > kMostRows || columns.extent < kLeastWidth ||
      rows.extent * columns.extent < kLeastElements) {
    return nullptr;
  }
  return std::make_unique<Stream>(rows, columns, is_left ? kLhs : kRhs, machine.threads);
}

}  // namespace einloom::cpu::contract
#endif
