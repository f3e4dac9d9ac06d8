#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "einloom/backend/cpu/fft/decimation.h"
#include "einloom/backend/cpu/fft/pass.h"
#include "einloom/backend/cpu/fft/stream_rows.h"
#include "einloom/backend/cpu/fused.h"

namespace einloom::cpu::fft {

/// A pass, cut into blocks of lines that any thread may run.
///
/// FFTW is slow on long strides, so a side whose lines are strided passes through scratch memory.
/// A block is gathered at once, a strip of it is scattered at once, and a group of that is one call
/// of FFTW. Between the calls, the next block is prefetched.
class LinePlan {
 public:
  explicit LinePlan(const Pass& pass);

  Index block_count() const { return block_count_; }
  Index block_bytes() const { return block_ * in_.length * size_of(in_.dtype); }
  Index scratch_bytes() const { return gathered_bytes_ + transformed_bytes_; }

  void run(std::byte* in, std::byte* out, Interval blocks, std::byte* scratch) const;

 private:
  void choose_sizes();
  void plan_parts(const prim::Fft& fft);
  void run_block(std::byte* in, std::byte* out, Index lines, const std::byte* next,
                 std::byte* scratch) const;
  void gather(std::byte* from, std::byte* to, Index lines) const;
  void scatter(std::byte* from, std::byte* to, Index lines) const;

  double scale_;
  Side in_;
  Side out_;
  std::vector<LineLoop> loops_;  // Over blocks.
  Index lines_;                  // Along the first loop.
  Index block_count_ = 1;
  Index group_ = 1;
  Index strip_ = 1;
  Index block_ = 1;
  bool can_read_;  // Whether FFTW may do so without scratch memory.
  bool can_write_;
  bool streams_;
  LineStrides gathered_{};
  LineStrides transformed_{};
  Index gathered_bytes_ = 0;
  Index transformed_bytes_ = 0;
  std::optional<Decimation> decimation_;  // In place of the gathers.
  // The last index of each says whether it is for a last, shorter part.
  std::shared_ptr<const FusedPlan> gathers_[2];
  std::shared_ptr<const FusedPlan> scatters_[2];
  LineTransform transforms_[2][2][2];  // First by whether it reads, and writes, in place.
};

}  // namespace einloom::cpu::fft
