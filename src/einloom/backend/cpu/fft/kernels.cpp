#include "einloom/backend/cpu/fft/kernels.h"

#include <algorithm>

#include "einloom/backend/cpu/contract/schedule.h"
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
// A few tensors of this size, for each of the ranks on a host, overflow the last cache.
constexpr Index kUncachedBytes = 8 << 20;

Distance distance_of(Index bytes) {
  if (bytes >= kUncachedBytes) return Distance::Uncached;
  const bool is_far = contract::Machine::current().is_far(static_cast<double>(bytes));
  return is_far ? Distance::Far : Distance::Near;
}

Index point_count(const std::vector<LineLoop>& loops) {
  Index count = 1;
  for (const LineLoop& loop : loops) count *= loop.extent;
  return count;
}

Pass pass_of(const prim::Fft& fft, const Extents& extents, const StridedAccess& in,
             const StridedAccess& out) {
  const int to = fft.result_factor(extents.size());
  std::vector<LineLoop> loops;
  for (int i = 0; i < std::ssize(extents); ++i) {
    if (i != fft.axis && i != to && extents[i] > 1)
      loops.push_back({extents[i], in.strides[i], out.strides[i]});
  }
  const auto side = [&](const StridedAccess& access, int factor) {
    const Index bytes = point_count(loops) * extents[factor] * size_of(access.dtype);
    return Side{access.dtype, extents[factor], {access.strides[factor], 0}, distance_of(bytes)};
  };
  return {&fft, fft.scale, side(in, fft.axis), side(out, to), loops};
}

// Two passes over one plane each, and the loops over the planes.
struct Planes {
  Pass first;
  Pass second;
  std::vector<LineLoop> loops;
};

// Nothing, unless `second` reads just what `first` writes, along another axis.
std::optional<Planes> match_planes(Pass first, Pass second) {
  const auto take = [](std::vector<LineLoop>& loops, Index extent, Index LineLoop::* side,
                       Index stride) -> std::optional<LineLoop> {
    const auto found = std::ranges::find_if(
        loops, [&](const LineLoop& loop) { return loop.extent == extent && loop.*side == stride; });
    if (found == loops.end()) return std::nullopt;
    const LineLoop loop = *found;
    loops.erase(found);
    return loop;
  };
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
  const auto& [first, second, loops] = planes;
  const Index bytes = first.out.length * second.in.length * size_of(first.out.dtype);
  return first.out.distance != Distance::Near && bytes >= kLeastPlaneBytes &&
         bytes <= kMostPlaneBytes && point_count(loops) >= kPlanesPerThread * thread_count() &&
         (first.in.strides.entry == 1 || first.loops[0].in == 1) &&
         (second.out.strides.entry == 1 || second.loops[0].out == 1);
}

// Whether, from the same start, each plane of the result lies just where its operand does.
bool overwrites_own_plane(const Planes& planes) {
  const auto& [first, second, loops] = planes;
  return first.in.dtype == second.out.dtype && first.in.length == first.out.length &&
         second.in.length == second.out.length && first.in.strides.entry == second.loops[0].out &&
         first.loops[0].in == second.out.strides.entry &&
         std::ranges::equal(loops, loops, {}, &LineLoop::in, &LineLoop::out);
}

HostKernel planes_kernel(Planes planes) {
  auto& [first, second, loops] = planes;
  // The plane between the passes is contiguous along the same axis as the operand.
  const bool is_by_lines = first.in.strides.entry == 1;
  const DType dtype = first.out.dtype;
  const Index pitch = odd_pitch(is_by_lines ? first.out.length : second.in.length, dtype);
  const Index bytes = pitch * (is_by_lines ? second.in.length : first.out.length) * size_of(dtype);
  first.out.strides.entry = second.loops[0].in = is_by_lines ? 1 : pitch;
  second.in.strides.entry = first.loops[0].out = is_by_lines ? pitch : 1;
  first.out.distance = second.in.distance = Distance::Scratch;
  second.scale *= std::exchange(first.scale, 1);

  return [bytes, loops = loops, in_width = size_of(first.in.dtype),
          out_width = size_of(second.out.dtype),
          plans = std::array{LinePlan(first), LinePlan(second)}](Pointers pointers, Pointers) {
    rows::parallel_ranges(point_count(loops), bytes, [&](Index begin, Index end) {
      const Index more = std::max(plans[0].scratch_bytes(), plans[1].scratch_bytes());
      const Block plane = allocate(bytes + more, "an FFT's scratch memory");
      for (Index index = begin; index < end; ++index) {
        const auto [from, to] = locate(loops, index);
        plans[0].run(static_cast<std::byte*>(pointers.front()) + from * in_width, plane.get(),
                     {0, plans[0].block_count()}, plane.get() + bytes);
        plans[1].run(plane.get(), static_cast<std::byte*>(pointers.back()) + to * out_width,
                     {0, plans[1].block_count()}, plane.get() + bytes);
      }
    });
  };
}

std::optional<Pass> pass_of(const Program& program, const Instruction& instruction) {
  const auto* call = std::get_if<KernelCall>(&instruction.operation);
  const auto* fft = call == nullptr ? nullptr : dynamic_cast<const prim::Fft*>(&*call->primitive);
  if (fft == nullptr) return std::nullopt;
  return pass_of(*fft, instruction.extents, to_strides(program, instruction, instruction.inputs[0]),
                 to_strides(program, instruction, instruction.outputs[0]));
}

// `uses` counts the accesses to each buffer.
std::optional<Planes> planes_of(const Program& program, const Instruction& writer,
                                const Instruction& reader, const std::vector<int>& uses) {
  const std::optional<Pass> first = pass_of(program, writer);
  const std::optional<Pass> second = first ? pass_of(program, reader) : std::nullopt;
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

  // The result may have been given the room of the operand, which would have been dead by then.
  const Buffer& in = program.buffers[writer.inputs[0].buffer];
  const Buffer& out = program.buffers[reader.outputs[0].buffer];
  const bool are_apart = in.slot != out.slot || in.offset + in.bytes() <= out.offset ||
                         out.offset + out.bytes() <= in.offset;
  const bool coincide = start_of(writer, writer.inputs[0]) == start_of(reader, reader.outputs[0]);
  return are_apart || (coincide && overwrites_own_plane(*planes)) ? planes : std::nullopt;
}

}  // namespace
}  // namespace fft

HostKernel fft_kernel(const BoundCall& bound) {
  const fft::Pass pass =
      fft::pass_of(*bound.as<prim::Fft>(), bound.extents, bound.inputs[0], bound.outputs[0]);
  return [plan = fft::LinePlan(pass)](Pointers inputs, Pointers outputs) {
    rows::parallel_ranges(plan.block_count(), plan.block_bytes(), [&](Index begin, Index end) {
      const Block scratch = allocate(plan.scratch_bytes(), "an FFT's scratch memory");
      plan.run(static_cast<std::byte*>(inputs[0]), static_cast<std::byte*>(outputs[0]),
               {begin, end}, scratch.get());
    });
  };
}

std::vector<JoinedKernel> join_ffts_by_planes(const Program& program) {
  const std::vector<Instruction>& instructions = program.instructions;
  std::vector<int> uses(program.buffers.size());
  for (const Instruction& instruction : instructions) {
    for (const Access& input : instruction.inputs) ++uses[input.buffer];
    for (const Access& output : instruction.outputs) ++uses[output.buffer];
  }
  std::vector<JoinedKernel> joined;
  for (Index i = 0; i + 1 < std::ssize(instructions); ++i) {
    if (auto planes = fft::planes_of(program, instructions[i], instructions[i + 1], uses)) {
      joined.push_back({{i, i + 2}, fft::planes_kernel(*std::move(planes))});
      ++i;
    }
  }
  return joined;
}

}  // namespace einloom::cpu
