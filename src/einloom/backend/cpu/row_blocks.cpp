#include "einloom/backend/cpu/row_blocks.h"

#include <map>
#include <optional>

#include "einloom/backend/cpu/fused.h"
#include "einloom/backend/cpu/rows/nest.h"
#include "einloom/base/memory.h"

namespace einloom::cpu {
namespace {

// A few arrays of this many floats fit the second cache, yet repay the start of each loop.
constexpr Index kBlockPoints = 16 << 10;
// Longer rows would not stay in the cache anyway.
constexpr Index kLongestRow = 128 << 10;
// Less work than this is in the cache already, and needs finer tasks to keep the threads busy.
constexpr Index kLeastBlocks = 16;
// Bounds the search, which compares all pairs of accesses.
constexpr int kMostLoops = 12;

// An access to the first row, in bytes from the start of its buffer.
struct Slab {
  int buffer;
  bool writes;
  Index origin;
  Interval bytes;
  Index row_step;
  Index scratch_offset = -1;  // If the buffer is needed only within a block.
};

struct RowLoop {
  FusedLoop loop;  // Its first loop runs over the rows.
  std::size_t input_count;
  std::vector<Slab> slabs;  // Inputs, then outputs.
};

// The instruction with its `leading` loops merged into one, if it has them and works row by row.
std::optional<RowLoop> by_rows(const Program& program, const Instruction& instruction,
                               const Extents& leading) {
  const Extents& extents = instruction.extents;
  const auto last = std::ssize(leading) - 1;
  if (!std::holds_alternative<FusedLoop>(instruction.operation) || last >= std::ssize(extents) ||
      !std::equal(leading.begin(), leading.end(), extents.begin())) {
    return std::nullopt;
  }
  RowLoop result{bind_strides(program, instruction), instruction.inputs.size()};
  bool fits = true;
  const auto merge = [&](Extents& strides) {
    for (Index i = 0; i < last; ++i) fits &= strides[i] == strides[i + 1] * extents[i + 1];
    strides.erase(strides.begin(), strides.begin() + last);
  };
  for (ScalarStep& step : result.loop.steps) {
    if (!step.strides.empty()) merge(step.strides);
    fits &= step.kind != ScalarStep::Kind::Position || step.strides[0] == 0;
  }
  for (LoopOutput& output : result.loop.outputs) merge(output.strides);
  result.loop.extents.erase(result.loop.extents.begin(), result.loop.extents.begin() + last);

  for (const bool writes : {false, true}) {
    for (const Access& access : writes ? instruction.outputs : instruction.inputs) {
      const auto [dtype, offset, strides] = to_strides(program, instruction, access);
      Interval reach{offset, offset + 1};
      for (Index i = last + 1; i < std::ssize(extents); ++i) {
        (strides[i] < 0 ? reach.begin : reach.end) += strides[i] * (extents[i] - 1);
      }
      fits &= strides[last] >= (writes ? reach.size() : 0);
      const Index width = size_of(dtype);
      result.slabs.push_back({access.buffer,
                              writes,
                              offset * width,
                              {reach.begin * width, reach.end * width},
                              strides[last] * width});
    }
  }
  return fits ? std::optional(result) : std::nullopt;
}

struct BlockedLoops {
  void operator()(Pointers pointers, Pointers /*outputs*/) const {
    rows::parallel_ranges(
        divide_up(rows, block_rows), 4 * kBlockPoints, [&](Index begin, Index end) {
          const Block scratch = allocate(scratch_bytes, "a block of rows");
          std::vector<void*> moved(slabs.size());
          for (Index block = begin; block < end; ++block) {
            for (std::size_t i = 0; i < slabs.size(); ++i) {
              const Slab& slab = slabs[i];
              moved[i] =
                  slab.scratch_offset >= 0
                      ? scratch.get() + slab.scratch_offset + slab.origin
                      : static_cast<std::byte*>(pointers[i]) + block * block_rows * slab.row_step;
            }
            void* const* next = moved.data();
            for (const auto& [whole, rest, input_count, output_count] : steps) {
              const FusedPlan& plan = (block + 1) * block_rows <= rows ? whole : rest;
              plan.run({next, input_count}, {next + input_count, output_count});
              next += input_count + output_count;
            }
          }
        });
  }

  struct Step {
    FusedPlan whole;
    FusedPlan rest;  // For a last, shorter block.
    std::size_t input_count;
    std::size_t output_count;
  };
  Index rows;
  Index block_rows;
  Index scratch_bytes = 0;
  std::vector<Slab> slabs;
  std::vector<Step> steps;
};

class Joiner {
 public:
  explicit Joiner(const Program& program) : program_(program), lives_(program.buffers.size()) {
    for (Index i = 0; i < std::ssize(program.instructions); ++i) {
      const Instruction& instruction = program.instructions[i];
      for (const auto* accesses : {&instruction.inputs, &instruction.outputs}) {
        for (const Access& access : *accesses) {
          Interval& life = lives_[access.buffer];
          life = {life.empty() ? i : life.begin, i + 1};
        }
      }
    }
  }

  std::optional<JoinedKernel> join_from(Index first) const {
    const Extents leading = kept_loops(program_.instructions[first]);
    if (leading.empty()) return std::nullopt;
    const Index rows = element_count(leading);
    const Index length = element_count(program_.instructions[first].extents) / rows;
    const Index block_rows = divide_up(kBlockPoints, length);
    if (length > kLongestRow || rows / block_rows < kLeastBlocks) return std::nullopt;

    std::vector<RowLoop> run;
    for (Index i = first; i < std::min(first + kMostLoops, std::ssize(program_.instructions));
         ++i) {
      std::optional<RowLoop> loop = by_rows(program_, program_.instructions[i], leading);
      if (!loop) break;
      run.push_back(*std::move(loop));
    }
    for (; run.size() > 1; run.pop_back()) {
      const Interval instructions{first, first + std::ssize(run)};
      BlockedLoops blocked{rows, block_rows};
      for (const RowLoop& loop : run) {
        blocked.slabs.insert(blocked.slabs.end(), loop.slabs.begin(), loop.slabs.end());
      }
      give_scratch(blocked, instructions);
      if (!rows_are_independent(blocked)) continue;
      for (RowLoop& part : run) {
        const auto plan_for = [&](Index count) {
          part.loop.extents[0] = count;
          return FusedPlan(part.loop);
        };
        blocked.steps.push_back({plan_for(block_rows), plan_for((rows - 1) % block_rows + 1),
                                 part.input_count, part.slabs.size() - part.input_count});
      }
      return JoinedKernel{instructions, std::move(blocked)};
    }
    return std::nullopt;
  }

 private:
  // The extents of a reduction's loops before the first that it reduces.
  Extents kept_loops(const Instruction& instruction) const {
    const auto* loop = std::get_if<FusedLoop>(&instruction.operation);
    for (std::size_t i = 0; loop != nullptr && i < loop->outputs.size(); ++i) {
      if (!loop->outputs[i].combiner) continue;
      const Extents strides = to_strides(program_, instruction, instruction.outputs[i]).strides;
      const auto count = std::ranges::find(strides, 0) - strides.begin();
      return {instruction.extents.begin(), instruction.extents.begin() + count};
    }
    return {};
  }

  void give_scratch(BlockedLoops& blocked, Interval instructions) const {
    std::map<int, Index> offsets;
    for (Slab& slab : blocked.slabs) {
      const Buffer& buffer = program_.buffers[slab.buffer];
      const auto keeps_to_its_row = [&](const Slab& other) {
        return other.buffer != slab.buffer || (other.row_step * blocked.rows == buffer.bytes() &&
                                               other.bytes.end <= other.row_step);
      };
      if (buffer.slot != Buffer::kArena || !instructions.contains(lives_[slab.buffer]) ||
          !std::ranges::all_of(blocked.slabs, keeps_to_its_row)) {
        continue;
      }
      const auto [entry, is_new] = offsets.try_emplace(slab.buffer, blocked.scratch_bytes);
      if (is_new) blocked.scratch_bytes += round_up(blocked.block_rows * slab.row_step, kAlignment);
      slab.scratch_offset = entry->second;
    }
  }

  // By address, since buffers that were alive at different times may share the arena.
  bool rows_are_independent(const BlockedLoops& blocked) const {
    const auto span_of = [&](const Slab& slab, Index rows) {
      const Index base = program_.buffers[slab.buffer].offset;
      return Interval{base + slab.bytes.begin, base + slab.bytes.end + (rows - 1) * slab.row_step};
    };
    for (const Slab& a : blocked.slabs) {
      for (const Slab& b : blocked.slabs) {
        if (!a.writes || a.scratch_offset >= 0 || b.scratch_offset >= 0 ||
            program_.buffers[a.buffer].slot != program_.buffers[b.buffer].slot ||
            intersect(span_of(a, blocked.rows), span_of(b, blocked.rows)).empty()) {
          continue;
        }
        const Interval own = span_of(a, 1);
        const Interval other = span_of(b, 1);
        const Index both = std::max(own.end, other.end) - std::min(own.begin, other.begin);
        if (a.row_step != b.row_step || both > a.row_step) return false;
      }
    }
    return true;
  }

  const Program& program_;
  std::vector<Interval> lives_;  // By buffer: the instructions from its first use to its last.
};

}  // namespace

std::vector<JoinedKernel> join_by_row_blocks(const Program& program) {
  const Joiner joiner(program);
  std::vector<JoinedKernel> joined;
  for (Index first = 0; first < std::ssize(program.instructions); ++first) {
    if (std::optional<JoinedKernel> run = joiner.join_from(first)) {
      first = run->instructions.end - 1;
      joined.push_back(*std::move(run));
    }
  }
  return joined;
}

}  // namespace einloom::cpu
