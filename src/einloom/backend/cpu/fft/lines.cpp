#include "einloom/backend/cpu/fft/lines.h"

#include <algorithm>
#include <cstdlib>

#include "einloom/backend/cpu/fft/kernels.h"
#include "einloom/backend/cpu/fft/real_lines.h"
#include "einloom/backend/cpu/rows/nest.h"
#include "einloom/base/memory.h"

namespace einloom::cpu::fft {
namespace {

// A block, its result and the next block fit the second cache together.
constexpr Index kBlockBytes = 128 << 10;
// Strided lines are copied in runs that are long enough for memory to reach its speed.
constexpr Index kBlockLines = 128;
constexpr Index kStripLines = 64;
// However long they are, strided lines should fill the cache lines that they cross, up to a point.
constexpr Index kLeastLines = 8;
constexpr Index kLargestBlockBytes = 2 << 20;
// A group repays its call, and the prefetches before it are few enough to be in flight together.
constexpr Index kGroupPoints = 512;
// FFTW's vectors take one entry from each of this many lines. They also keep kLineAlignment.
constexpr Index kVectorLines = 4;
// The processor foresees the reads of a longer line by itself.
constexpr Index kLongestPrefetch = 16 << 10;
// In a shorter row, too many cache lines would be partial.
constexpr Index kLeastStreamedBytes = 256;

// Lines that lie side by side stay so, which FFTW vectorises across and saves a transposition.
bool is_interleaved(const Side& side) { return side.strides.line == 1 && is_complex(side.dtype); }

std::pair<LineStrides, Index> scratch_for(const Side& side, Index lines) {
  const Index pitch = odd_pitch(is_interleaved(side) ? lines : side.length, side.dtype);
  const Index bytes = pitch * (is_interleaved(side) ? side.length : lines) * size_of(side.dtype);
  return {is_interleaved(side) ? LineStrides{pitch, 1} : LineStrides{1, pitch}, bytes};
}

// None, if neither stride is 1.
Rows rows_of(const Side& side, LineStrides strides, Index lines) {
  const Index width = size_of(side.dtype);
  if (strides.line == 1) return {side.length, lines * width, strides.entry * width};
  return {strides.entry == 1 ? lines : 0, side.length * width, strides.line * width};
}

std::shared_ptr<const FusedPlan> copy_plan(const Side& side, Index lines, LineStrides from,
                                           LineStrides to, double scale) {
  using Kind = ScalarStep::Kind;
  std::vector<ScalarStep> steps{{Kind::Load, side.dtype, 0, {from.line, from.entry}}};
  if (scale != 1) {
    steps.push_back({.kind = Kind::Constant,
                     .dtype = side.dtype,
                     .constant = Scalar(scale).rounded_to(side.dtype)});
    steps.push_back({.kind = Kind::Apply,
                     .dtype = side.dtype,
                     .function = ScalarFunction::Multiply,
                     .operands = {0, 1, -1}});
  }
  const int last = static_cast<int>(steps.size()) - 1;
  return std::make_shared<FusedPlan>(
      FusedLoop{{lines, side.length}, std::move(steps), {{last, {to.line, to.entry}}}});
}

void copy_lines(const FusedPlan& plan, void* from, void* to) { plan.run({&from, 1}, {&to, 1}); }

// The loops over lines, merged where they can be. The first is the one to cut into blocks.
std::vector<LineLoop> merged_loops(const Pass& pass) {
  std::vector<LineLoop> loops = pass.loops;
  std::ranges::sort(loops, {}, [&](const LineLoop& loop) {
    return std::abs(pass.in.strides.entry == 1 ? loop.out : loop.in);
  });
  std::vector<LineLoop> merged;
  for (const LineLoop& loop : loops) {
    if (!merged.empty() && merged.back().extent * merged.back().in == loop.in &&
        merged.back().extent * merged.back().out == loop.out) {
      merged.back().extent *= loop.extent;
    } else {
      merged.push_back(loop);
    }
  }
  if (merged.empty()) merged.push_back({1, 0, 0});
  return merged;
}

bool is_aligned(const std::byte* data) {
  return reinterpret_cast<std::uintptr_t>(data) % kLineAlignment == 0;
}

}  // namespace

LinePlan::LinePlan(const Pass& pass)
    : scale_(pass.scale),
      in_(pass.in),
      out_(pass.out),
      loops_(merged_loops(pass)),
      lines_(loops_[0].extent) {
  in_.strides.line = loops_[0].in;
  out_.strides.line = loops_[0].out;
  if (is_interleaved(in_) && lines_ >= kLeastLines && Decimation::suits(*pass.fft))
    decimation_.emplace(*pass.fft, in_.dtype == DType::Complex128);
  const bool is_overwritten = pass.fft->kind == prim::Fft::Kind::RealBackward;
  can_read_ = !decimation_ &&
              (in_.distance == Distance::Scratch || (in_.strides.entry == 1 && !is_overwritten));
  const Rows written = rows_of(out_, out_.strides, std::min(lines_, kStripLines));
  streams_ = out_.distance == Distance::Uncached && written.bytes >= kLeastStreamedBytes &&
             (is_interleaved(out_) || (out_.strides.entry == 1 && out_.strides.line != 1));
  can_write_ =
      scale_ == 1 && !streams_ && (out_.distance == Distance::Scratch || out_.strides.entry == 1);
  choose_sizes();
  loops_[0] = {divide_up(lines_, block_), loops_[0].in * block_, loops_[0].out * block_};
  for (const LineLoop& loop : loops_) block_count_ *= loop.extent;
  std::tie(gathered_, gathered_bytes_) = scratch_for(in_, block_);
  std::tie(transformed_, transformed_bytes_) = scratch_for(out_, strip_);
  plan_parts(*pass.fft);
}

// Each size is a multiple of the one before, or else all the lines.
void LinePlan::choose_sizes() {
  const bool gathers = !can_read_ && in_.strides.entry != 1;
  const bool scatters = !can_write_ && out_.strides.entry != 1;
  const Index bytes = std::max(in_.length * size_of(in_.dtype), out_.length * size_of(out_.dtype));
  Index most = kBlockBytes / bytes;
  if (gathers || scatters) most = std::max(most, std::min(kLeastLines, kLargestBlockBytes / bytes));
  if (most < kLeastLines) {
    group_ = strip_ = block_ = gathers || scatters ? std::max<Index>(most, 1) : 1;
  } else {
    const auto multiple = [&](Index unit, Index wanted) {
      return std::max(unit, std::min(wanted, most) / unit * unit);
    };
    group_ = round_up(divide_up(kGroupPoints, in_.length), kVectorLines);
    strip_ = scatters ? multiple(group_, gathers ? kBlockLines : kStripLines) : group_;
    block_ = gathers ? multiple(strip_, kBlockLines) : strip_;
  }
  for (Index* size : {&group_, &strip_, &block_}) *size = std::min(*size, lines_);
}

void LinePlan::plan_parts(const prim::Fft& fft) {
  for (const bool is_rest : {false, true}) {
    const auto lines_in = [&](Index size) { return is_rest ? lines_ % size : size; };
    if (const Index lines = lines_in(block_); lines > 0 && !decimation_)
      gathers_[is_rest] = copy_plan(in_, lines, in_.strides, gathered_, 1);
    if (const Index lines = lines_in(strip_); lines > 0 && !streams_)
      scatters_[is_rest] = copy_plan(out_, lines, transformed_, out_.strides, scale_);
    for (const bool reads : {false, true}) {
      for (const bool writes : {false, true}) {
        if (lines_in(group_) == 0 || (reads && !can_read_) || (writes && !can_write_)) continue;
        transforms_[reads][writes][is_rest] =
            plan_any_lines(fft, real_type(in_.dtype) == DType::Float64, lines_in(group_),
                           reads ? in_.strides : gathered_, writes ? out_.strides : transformed_,
                           decimation_ ? Decimation::kRadix : 1);
      }
    }
  }
}

void LinePlan::run(std::byte* in, std::byte* out, Interval blocks, std::byte* scratch) const {
  std::pair<Index, Index> next = locate(loops_, blocks.begin);
  for (Index index = blocks.begin; index < blocks.end; ++index) {
    const auto [from, to] = std::exchange(next, locate(loops_, index + 1));
    const bool prefetches = in_.distance >= Distance::Far && index + 1 < block_count_;
    run_block(in + from * size_of(in_.dtype), out + to * size_of(out_.dtype),
              std::min(block_, lines_ - index % loops_[0].extent * block_),
              prefetches ? in + next.first * size_of(in_.dtype) : nullptr, scratch);
  }
  if (streams_) finish_streaming();
}

void LinePlan::run_block(std::byte* in, std::byte* out, Index lines, const std::byte* next,
                         std::byte* scratch) const {
  const bool reads = can_read_ && is_aligned(in);
  const bool writes = can_write_ && is_aligned(out);
  if (!reads) gather(in, scratch, lines);
  std::byte* const source = reads ? in : scratch;
  std::byte* const transformed = scratch + gathered_bytes_;
  const Index source_step = (reads ? in_.strides : gathered_).line * size_of(in_.dtype);
  const Index target_step = (writes ? out_.strides : transformed_).line * size_of(out_.dtype);

  Rows ahead = rows_of(in_, in_.strides, block_);
  if (next == nullptr || ahead.bytes > kLongestPrefetch) ahead.count = 0;
  const Index rows_per_group = divide_up(ahead.count, divide_up(lines, group_));
  Index row = 0;
  for (Index first = 0; first < lines; first += strip_) {
    const Index count = std::min(strip_, lines - first);
    std::byte* const place = out + first * out_.strides.line * size_of(out_.dtype);
    for (Index line = 0; line < count; line += group_) {
      for (const Index end = std::min(row + rows_per_group, ahead.count); row < end; ++row) {
        for (Index byte = 0; byte < ahead.bytes; byte += kAlignment)
          __builtin_prefetch(next + row * ahead.pitch + byte, 0, 2);
      }
      transforms_[reads][writes][count - line < group_](
          source + (first + line) * source_step,
          (writes ? place : transformed) + line * target_step);
    }
    if (!writes) scatter(transformed, place, count);
  }
}

void LinePlan::gather(std::byte* from, std::byte* to, Index lines) const {
  if (!decimation_) return copy_lines(*gathers_[lines < block_], from, to);
  decimation_->gather(from, in_.strides.entry, to, gathered_.entry, lines);
}

void LinePlan::scatter(std::byte* from, std::byte* to, Index lines) const {
  if (!streams_) return copy_lines(*scatters_[lines < strip_], from, to);
  stream_rows(out_.dtype, scale_, from, rows_of(out_, transformed_, lines), to,
              rows_of(out_, out_.strides, lines).pitch);
}

}  // namespace einloom::cpu::fft

namespace einloom::cpu {

HostKernel fft_kernel(const BoundCall& bound) {
  const fft::Pass pass =
      fft::pass_of(*bound.call.as<prim::Fft>(), bound.extents, bound.inputs[0], bound.outputs[0]);
  return [plan = fft::LinePlan(pass)](Pointers inputs, Pointers outputs) {
    rows::share_out(plan.block_count(), plan.block_bytes(), [&](Index begin, Index end) {
      const Block scratch = allocate(plan.scratch_bytes(), "an FFT's scratch memory");
      plan.run(static_cast<std::byte*>(inputs[0]), static_cast<std::byte*>(outputs[0]),
               {begin, end}, scratch.get());
    });
  };
}

}  // namespace einloom::cpu
