#include <algorithm>
#include <span>

#include "einloom/backend/cpu/fft/kernels.h"
#include "einloom/backend/cpu/fft/lines.h"
#include "einloom/backend/cpu/rows/nest.h"
#include "einloom/backend/cpu/threads.h"
#include "einloom/base/memory.h"

namespace einloom::cpu {
namespace fft {
namespace {

// A smaller plane wouldn't repay the start of its passes, and a larger one would leave the caches.
constexpr Index kLeastPlaneBytes = 4 << 10;
constexpr Index kMostPlaneBytes = 4 << 20;
// With fewer, threads would wait for each other's last plane.
constexpr Index kPlanesPerThread = 4;
// Some rows of every plane of the result, and the strides of the place that they are copied to.
struct Outlet {
  Interval rows;
  Index pitch;
  std::vector<LineLoop> loops;
};

// Two passes over one plane each, and the loops over the planes.
struct Planes {
  Pass first;
  Pass second;
  std::vector<LineLoop> loops;
  std::vector<Outlet> outlets;  // If there are any, nothing else reads the result.
};

std::optional<LineLoop> take(std::vector<LineLoop>& loops, Index extent, Index LineLoop::* side,
                             Index stride) {
  const auto found = std::ranges::find_if(
      loops, [&](const LineLoop& loop) { return loop.extent == extent && loop.*side == stride; });
  if (found == loops.end()) return std::nullopt;
  const LineLoop loop = *found;
  loops.erase(found);
  return loop;
}

// Nothing, unless `second` reads just what `first` writes, along another axis.
std::optional<Planes> match_planes(Pass first, Pass second) {
  const auto across = take(first.loops, second.in.length, &LineLoop::out, second.in.strides.entry);
  const auto along = take(second.loops, first.out.length, &LineLoop::in, first.out.strides.entry);
  if (!across || !along || first.loops.size() != second.loops.size()) return std::nullopt;
  std::vector<LineLoop> loops;
  for (const LineLoop& loop : first.loops) {
    const auto twin = take(second.loops, loop.extent, &LineLoop::in, loop.out);
    if (!twin) return std::nullopt;
    loops.push_back({loop.extent, loop.in, twin->out});
  }
  std::ranges::sort(loops, {}, [](const LineLoop& loop) { return std::abs(loop.in); });
  first.loops = {*across};
  second.loops = {*along};
  return Planes{std::move(first), std::move(second), std::move(loops)};
}

// A plane that lacks the contiguous axis of either tensor would use a fraction of each cache line.
bool is_worth_joining(const Planes& planes) {
  const auto& [first, second, loops, outlets] = planes;
  const Index bytes = first.out.length * second.in.length * size_of(first.out.dtype);
  return first.out.distance != Distance::Near && bytes >= kLeastPlaneBytes &&
         bytes <= kMostPlaneBytes && point_count(loops) >= kPlanesPerThread * thread_count() &&
         (first.in.strides.entry == 1 || first.loops[0].in == 1) &&
         (second.out.strides.entry == 1 || second.loops[0].out == 1);
}

// Whether, from the same start, each plane of the result lies just where its operand does.
bool overwrites_own_plane(const Planes& planes) {
  const auto& [first, second, loops, outlets] = planes;
  return first.in.dtype == second.out.dtype && first.in.length == first.out.length &&
         second.in.length == second.out.length && first.in.strides.entry == second.loops[0].out &&
         first.loops[0].in == second.out.strides.entry &&
         std::ranges::equal(loops, loops, {}, &LineLoop::in, &LineLoop::out);
}

class PlanesKernel {
 public:
  explicit PlanesKernel(Planes planes)
      : loops_(planes.loops),
        outlets_(planes.outlets),
        in_type_(planes.first.in.dtype),
        out_type_(planes.second.out.dtype) {
    Pass& first = planes.first;
    Pass& second = planes.second;
    // The plane between the passes is contiguous along the same axis as the operand.
    between_bytes_ = keep_in_scratch(first, first.in.strides.entry == 1).second;
    second.in.strides.entry = first.loops[0].out;
    second.loops[0].in = first.out.strides.entry;
    second.in.distance = Distance::Scratch;
    second.scale *= std::exchange(first.scale, 1);
    if (!outlets_.empty()) {
      scale_ = std::exchange(second.scale, 1);
      std::tie(result_rows_, result_bytes_) = keep_in_scratch(second, second.loops[0].out != 1);
    }
    plans_ = {LinePlan(first), LinePlan(second)};
  }

  // The operand and result of each pass, and then of each copy.
  void operator()(Pointers pointers, Pointers /*outputs*/) const {
    const auto at = [&](std::size_t index, Index offset, DType dtype) {
      return static_cast<std::byte*>(pointers[index]) + offset * size_of(dtype);
    };
    rows::share_out(point_count(loops_), between_bytes_, [&](Index begin, Index end) {
      const Index more = std::max(plans_[0].scratch_bytes(), plans_[1].scratch_bytes());
      const Block memory =
          allocate(between_bytes_ + result_bytes_ + more, "an FFT's scratch memory");
      std::byte* const result = memory.get() + between_bytes_;
      const auto run = [&](const LinePlan& plan, std::byte* from, std::byte* to) {
        plan.run(from, to, {0, plan.block_count()}, result + result_bytes_);
      };
      for (Index plane = begin; plane < end; ++plane) {
        const auto [from, to] = locate(loops_, plane);
        run(plans_[0], at(0, from, in_type_), memory.get());
        run(plans_[1], memory.get(), outlets_.empty() ? at(3, to, out_type_) : result);
        for (std::size_t i = 0; i < outlets_.size(); ++i) {
          const auto& [rows, pitch, loops] = outlets_[i];
          stream_rows(out_type_, scale_, result + rows.begin * result_rows_.pitch,
                      {rows.size(), result_rows_.bytes, result_rows_.pitch},
                      at(5 + 2 * i, locate(loops, plane).second, out_type_),
                      pitch * size_of(out_type_));
        }
      }
      finish_streaming();
    });
  }

 private:
  // Lays out the plane that a pass writes. Returns its rows and its bytes.
  static std::pair<Rows, Index> keep_in_scratch(Pass& pass, bool is_by_lines) {
    const Index width = size_of(pass.out.dtype);
    const Index length = is_by_lines ? pass.out.length : pass.loops[0].extent;
    const Index count = is_by_lines ? pass.loops[0].extent : pass.out.length;
    const Index pitch = odd_pitch(length, pass.out.dtype);
    pass.out.strides.entry = is_by_lines ? 1 : pitch;
    pass.loops[0].out = is_by_lines ? pitch : 1;
    pass.out.distance = Distance::Scratch;
    return {{count, length * width, pitch * width}, count * pitch * width};
  }

  std::vector<LineLoop> loops_;
  std::vector<Outlet> outlets_;
  DType in_type_;
  DType out_type_;
  double scale_ = 1;  // Of the outlets.
  Index between_bytes_ = 0;
  Index result_bytes_ = 0;
  Rows result_rows_{};
  std::vector<LinePlan> plans_;
};

// Nothing, unless the instruction copies whole rows from every plane of `result`.
std::optional<Outlet> outlet_of(const Program& program, const Instruction& copy,
                                const Planes& planes, const StridedAccess& result) {
  const auto* loop = std::get_if<FusedLoop>(&copy.operation);
  if (loop == nullptr || loop->steps.size() != 1 || loop->outputs.size() != 1 ||
      loop->outputs[0].combiner) {
    return std::nullopt;
  }
  const StridedAccess from = to_strides(program, copy, copy.inputs[0]);
  const StridedAccess to = to_strides(program, copy, copy.outputs[0]);
  std::vector<LineLoop> loops;
  for (std::size_t i = 0; i < copy.extents.size(); ++i) {
    if (copy.extents[i] > 1) loops.push_back({copy.extents[i], from.strides[i], to.strides[i]});
  }
  Outlet outlet{};
  for (const LineLoop& outer : planes.loops) {
    const auto twin = take(loops, outer.extent, &LineLoop::in, outer.out);
    if (!twin) return std::nullopt;
    outlet.loops.push_back(*twin);
  }
  LineLoop along = planes.second.loops[0];
  LineLoop across{planes.second.out.length, 0, planes.second.out.strides.entry};
  if (along.out != 1) std::swap(along, across);
  const auto row = take(loops, along.extent, &LineLoop::in, 1);
  const Index skipped = from.offset - result.offset;
  if (!row || row->out != 1 || loops.size() != 1 || loops[0].in != across.out ||
      skipped % across.out != 0 || from.dtype != to.dtype) {
    return std::nullopt;
  }
  outlet.rows = {skipped / across.out, skipped / across.out + loops[0].extent};
  outlet.pitch = loops[0].out;
  return Interval{0, across.extent}.contains(outlet.rows) ? std::optional(outlet) : std::nullopt;
}

// A result may have been given the room of an operand that would have been dead by then.
bool are_apart(const Program& program, const Access& operand, const Access& result) {
  const Buffer& in = program.buffers[operand.buffer];
  const Buffer& out = program.buffers[result.buffer];
  return in.slot != out.slot || in.offset + in.bytes() <= out.offset ||
         out.offset + out.bytes() <= in.offset;
}

// The copies that pack a large result for an all-to-all, if they are all that reads it. `run`
// starts with the two transforms.
std::vector<Outlet> outlets_of(const Program& program, std::span<const Instruction> run,
                               const Planes& planes, const std::vector<int>& uses) {
  const Access& result = run[1].outputs[0];
  const std::size_t count = uses[result.buffer] - 1;
  if (planes.second.out.distance != Distance::Uncached || run.size() < 2 + count ||
      program.buffers[result.buffer].slot != Buffer::kArena) {
    return {};
  }
  std::vector<Outlet> outlets;
  for (const Instruction& copy : run.subspan(2, count)) {
    if (copy.inputs.size() != 1 || copy.inputs[0].buffer != result.buffer) return {};
    auto outlet = outlet_of(program, copy, planes, to_strides(program, run[1], result));
    if (!outlet || program.buffers[copy.outputs[0].buffer].rewritten ||
        !are_apart(program, run[0].inputs[0], copy.outputs[0])) {
      return {};
    }
    outlets.push_back(*std::move(outlet));
  }
  return outlets;
}

std::optional<Pass> pass_in(const Program& program, const Instruction& instruction) {
  const auto* call = std::get_if<KernelCall>(&instruction.operation);
  const auto* fft = call == nullptr ? nullptr : dynamic_cast<const prim::Fft*>(&*call->primitive);
  if (fft == nullptr) return std::nullopt;
  return pass_of(*fft, instruction.extents, to_strides(program, instruction, instruction.inputs[0]),
                 to_strides(program, instruction, instruction.outputs[0]));
}

// `uses` counts the accesses to each buffer.
std::optional<Planes> planes_of(const Program& program, std::span<const Instruction> run,
                                const std::vector<int>& uses) {
  const Instruction& writer = run[0];
  const Instruction& reader = run[1];
  const std::optional<Pass> first = pass_in(program, writer);
  const std::optional<Pass> second = first ? pass_in(program, reader) : std::nullopt;
  if (!first || !second) return std::nullopt;
  const auto start_of = [&](const Instruction& instruction, const Access& access) {
    const StridedAccess strided = to_strides(program, instruction, access);
    return program.buffers[access.buffer].offset + strided.offset * size_of(strided.dtype);
  };
  const int between = writer.outputs[0].buffer;
  if (reader.inputs[0].buffer != between || uses[between] != 2 ||
      program.buffers[between].slot != Buffer::kArena ||
      start_of(writer, writer.outputs[0]) != start_of(reader, reader.inputs[0])) {
    return std::nullopt;
  }
  std::optional<Planes> planes = match_planes(*first, *second);
  if (!planes || !is_worth_joining(*planes)) return std::nullopt;

  planes->outlets = outlets_of(program, run, *planes, uses);
  if (!planes->outlets.empty() || are_apart(program, writer.inputs[0], reader.outputs[0]))
    return planes;
  const bool coincide = start_of(writer, writer.inputs[0]) == start_of(reader, reader.outputs[0]);
  return coincide && overwrites_own_plane(*planes) ? planes : std::nullopt;
}

}  // namespace
}  // namespace fft

std::vector<JoinedKernel> join_ffts_by_planes(const Program& program) {
  const std::vector<Instruction>& instructions = program.instructions;
  std::vector<int> uses(program.buffers.size());
  for (const Instruction& instruction : instructions) {
    for (const Access& input : instruction.inputs) ++uses[input.buffer];
    for (const Access& output : instruction.outputs) ++uses[output.buffer];
  }
  std::vector<JoinedKernel> joined;
  for (Index i = 0; i + 1 < std::ssize(instructions); ++i) {
    if (auto planes = fft::planes_of(program, std::span(instructions).subspan(i), uses)) {
      const Index end = i + 2 + std::ssize(planes->outlets);
      joined.push_back({{i, end}, fft::PlanesKernel(*std::move(planes))});
      i = end - 1;
    }
  }
  return joined;
}

}  // namespace einloom::cpu
