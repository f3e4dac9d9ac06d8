#pragma once

#include <optional>
#include <vector>

#include "einloom/backend/cpu/fft/decimation.h"
#include "einloom/backend/cpu/fft/stream_rows.h"
#include "einloom/backend/cpu/fftw.h"
#include "einloom/backend/cpu/fused.h"

namespace einloom::cpu::fft {

/// Where a tensor is likely to be.
enum class Distance : std::uint8_t {
  Scratch,  ///< In the second cache, with strides that suit it. It may be overwritten.
  Near,
  Far,  ///< Beyond the second cache.
  Uncached,
};

/// The lines that a pass reads, or those that it writes.
struct Side {
  DType dtype;
  Index length;
  LineStrides strides;
  Distance distance;
};

/// Strides count elements.
struct LineLoop {
  Index extent;
  Index in;
  Index out;

  bool operator==(const LineLoop&) const = default;
};

/// The transforms of all the lines along one axis. `loops` take the place of the sides' strides
/// between lines.
struct Pass {
  const prim::Fft* fft;
  double scale;
  Side in;
  Side out;
  std::vector<LineLoop> loops;
};

/// An odd number of cache lines, so that rows this far apart don't compete for one cache set.
Index odd_pitch(Index count, DType dtype);

/// The offsets, in elements, of a point of `loops`, the first of which is the fastest.
std::pair<Index, Index> locate(const std::vector<LineLoop>& loops, Index point);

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
  std::optional<FusedPlan> gathers_[2];
  std::optional<FusedPlan> scatters_[2];
  LineTransform transforms_[2][2][2];  // First by whether it reads, and writes, in place.
};

}  // namespace einloom::cpu::fft
