// FFTW is slow on long strides. So lines are transformed a block at a time, and a side whose
// lines are strided is copied through scratch memory that stays in cache.

#include "einloom/backend/cpu/fft.h"

#include <algorithm>

#include "einloom/backend/cpu/fftw.h"
#include "einloom/backend/cpu/fused.h"
#include "einloom/backend/cpu/threads.h"
#include "einloom/base/memory.h"

namespace einloom::cpu {
namespace {

// Both scratch blocks fit the second cache with room to spare, and strided lines come in runs that
// are long enough to prefetch.
constexpr Index kBlockBytes = 256 << 10;
constexpr Index kBlockLines = 128;
// Less work than this isn't worth waking a thread for.
constexpr Index kTaskBytes = 64 << 10;

struct Side {
  DType dtype;
  Index length;
  LineStrides strides;

  // An odd number of cache lines, so that the rows of a block don't compete for one cache set.
  Index pitch(Index count) const {
    return (divide_up(count * size_of(dtype), kAlignment) | 1) * kAlignment / size_of(dtype);
  }
  // Lines that lie side by side stay so, which FFTW vectorises across and saves a transposition.
  bool is_interleaved() const { return strides.line == 1 && is_complex(dtype); }
  LineStrides scratch(Index lines) const {
    return is_interleaved() ? LineStrides{pitch(lines), 1} : LineStrides{1, pitch(length)};
  }
  Index scratch_bytes(Index lines) const {
    return (is_interleaved() ? length * pitch(lines) : lines * pitch(length)) * size_of(dtype);
  }
};

FusedPlan copy_plan(const Side& side, Index lines, LineStrides from, LineStrides to, double scale) {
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
  return FusedPlan({{lines, side.length}, std::move(steps), {{last, {to.line, to.entry}}}});
}

class BlockPlan {
 public:
  BlockPlan(const prim::Fft& fft, const Side& in, const Side& out, Index lines)
      : gather_(copy_plan(in, lines, in.strides, in.scratch(lines), 1)),
        scatter_(copy_plan(out, lines, out.scratch(lines), out.strides, fft.scale)),
        can_read_(in.strides.entry == 1 && fft.kind != prim::Fft::Kind::RealBackward),
        can_write_(out.strides.entry == 1 && fft.scale == 1) {
    for (int reads = 0; reads <= static_cast<int>(can_read_); ++reads) {
      for (int writes = 0; writes <= static_cast<int>(can_write_); ++writes) {
        transforms_[reads][writes] = plan_lines(fft, real_type(in.dtype) == DType::Float64, lines,
                                                reads != 0 ? in.strides : in.scratch(lines),
                                                writes != 0 ? out.strides : out.scratch(lines));
      }
    }
  }

  void run(void* in, void* out, void* in_scratch, void* out_scratch) const {
    const auto is_aligned = [](void* data) {
      return reinterpret_cast<std::uintptr_t>(data) % kLineAlignment == 0;
    };
    const bool reads = can_read_ && is_aligned(in);
    const bool writes = can_write_ && is_aligned(out);
    if (!reads) gather_.run({&in, 1}, {&in_scratch, 1});
    transforms_[reads][writes](reads ? in : in_scratch, writes ? out : out_scratch);
    if (!writes) scatter_.run({&out_scratch, 1}, {&out, 1});
  }

 private:
  FusedPlan gather_;
  FusedPlan scatter_;
  bool can_read_;
  bool can_write_;
  LineTransform transforms_[2][2];  // By whether it reads, and whether it writes, in place.
};

struct LineLoop {
  Index extent;
  Index in;
  Index out;
};

// The loops over lines, merged where they can be. The first is the one to cut into blocks.
std::vector<LineLoop> line_loops(const BoundCall& bound, int from, int to) {
  const Extents& in = bound.inputs[0].strides;
  const Extents& out = bound.outputs[0].strides;
  std::vector<LineLoop> loops;
  for (int i = 0; i < std::ssize(bound.extents); ++i) {
    if (i != from && i != to && bound.extents[i] > 1)
      loops.push_back({bound.extents[i], in[i], out[i]});
  }
  std::ranges::sort(loops, {}, [&](const LineLoop& loop) {
    return std::abs(in[from] == 1 ? loop.out : loop.in);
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

}  // namespace

HostKernel fft_kernel(const BoundCall& bound) {
  const prim::Fft& fft = *bound.as<prim::Fft>();
  const int to = fft.result_factor(bound.extents.size());
  std::vector<LineLoop> loops = line_loops(bound, fft.axis, to);
  const LineLoop lines = loops[0];
  const Side in{bound.inputs[0].dtype,
                bound.extents[fft.axis],
                {bound.inputs[0].strides[fft.axis], lines.in}};
  const Side out{
      bound.outputs[0].dtype, bound.extents[to], {bound.outputs[0].strides[to], lines.out}};

  const Index line_bytes = std::max(in.length * size_of(in.dtype), out.length * size_of(out.dtype));
  const Index most = std::clamp<Index>(kBlockBytes / line_bytes, 1, kBlockLines);
  const Index block = std::min(most > 8 ? most / 8 * 8 : most, lines.extent);
  loops[0] = {divide_up(lines.extent, block), lines.in * block, lines.out * block};
  const std::array plans{BlockPlan(fft, in, out, block),
                         BlockPlan(fft, in, out, lines.extent - (loops[0].extent - 1) * block)};
  Index count = 1;
  for (const LineLoop& loop : loops) count *= loop.extent;
  const Index bytes = std::max(in.scratch_bytes(block), out.scratch_bytes(block));

  return [=](Pointers inputs, Pointers outputs) {
    const Index tasks =
        std::clamp<Index>(count * bytes / kTaskBytes, 1, std::min<Index>(count, thread_count()));
    parallel_for(tasks, [&](Index task) {
      const Block scratch = allocate(2 * bytes, "an FFT's scratch memory");
      const Interval share = split_interval({0, count}, tasks, task);
      for (Index index = share.begin; index < share.end; ++index) {
        auto* source = static_cast<std::byte*>(inputs[0]);
        auto* target = static_cast<std::byte*>(outputs[0]);
        Index rest = index;
        for (const LineLoop& loop : loops) {
          source += rest % loop.extent * loop.in * size_of(in.dtype);
          target += rest % loop.extent * loop.out * size_of(out.dtype);
          rest /= loop.extent;
        }
        const bool is_last = (index + 1) % loops[0].extent == 0;
        plans[is_last].run(source, target, scratch.get(), scratch.get() + bytes);
      }
    });
  };
}

}  // namespace einloom::cpu
