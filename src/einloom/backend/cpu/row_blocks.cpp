#include "einloom/backend/cpu/row_blocks.h"

#include <map>
#include <optional>
#include <set>

#include "einloom/backend/cpu/blocked_loops.h"
#include "einloom/base/memory.h"

namespace einloom::cpu {
namespace {

// What a block touches should fit the second cache, yet repay the start of each loop.
constexpr Index kMostBlockBytes = 256 << 10;
constexpr Index kLeastBlockBytes = 64 << 10;
// Blocks shrink to make this many, for the threads to share.
constexpr Index kWantedBlocks = 64;
// Less work than this is in the cache already.
constexpr Index kLeastBlocks = 8;
constexpr Index kLeastPoints = 4 << 10;
// Longer rows would not stay in the cache anyway.
constexpr Index kLongestRow = 128 << 10;
// Where no reduction says what a row is, several of this length make a block.
constexpr Index kPlainRow = 4 << 10;
// Adding up a block's totals costs about as much as two more rows.
constexpr Index kLeastRowsPerTotal = 8;
// Bounds the search, which compares all pairs of accesses.
constexpr int kMostLoops = 48;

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
  result.loop.extents[0] = element_count(leading);

  for (const bool writes : {false, true}) {
    for (const Access& access : writes ? instruction.outputs : instruction.inputs) {
      const auto [dtype, offset, strides] = to_strides(program, instruction, access);
      Interval reach{offset, offset + 1};
      Index longest_step = 0;
      for (Index i = last + 1; i < std::ssize(extents); ++i) {
        (strides[i] < 0 ? reach.begin : reach.end) += strides[i] * (extents[i] - 1);
        longest_step = std::max(longest_step, std::abs(strides[i]));
      }
      // A few rows of a transposed operand would use a small part of each cache line. The parts of
      // a sum in a half type would each be rounded.
      fits &= strides[last] == 0 ? !writes || !is_half(dtype)
                                 : strides[last] >= (writes ? reach.size() : longest_step);
      const Index width = size_of(dtype);
      result.slabs.push_back({access.buffer,
                              writes,
                              offset * width,
                              {reach.begin * width, reach.end * width},
                              strides[last] * width,
                              width,
                              writes && strides[last] == 0});
    }
  }
  return fits ? std::optional(result) : std::nullopt;
}

std::vector<Slab*> slabs_of(std::vector<RowLoop>& run) {
  std::vector<Slab*> slabs;
  for (RowLoop& loop : run) {
    for (Slab& slab : loop.slabs) slabs.push_back(&slab);
  }
  return slabs;
}

// Whether a loop finds rows that an earlier one has left in the cache. If none does, blocks would
// only interrupt the streams of memory.
bool reuses_rows(const std::vector<RowLoop>& run) {
  std::vector<Slab> earlier;
  for (const RowLoop& loop : run) {
    for (const Slab& slab : loop.slabs) {
      const auto overlaps = [&](const Slab& other) {
        return other.buffer == slab.buffer && !intersect(other.bytes, slab.bytes).empty();
      };
      if (slab.row_step != 0 && std::ranges::any_of(earlier, overlaps)) return true;
    }
    earlier.insert(earlier.end(), loop.slabs.begin(), loop.slabs.end());
  }
  return false;
}

class Joiner {
 public:
  explicit Joiner(const Program& program) : program_(program), lives_(lifetimes_of(program)) {}

  // Longer rows may let more loops join.
  std::optional<JoinedKernel> join_from(Index first) const {
    const Index points = element_count(program_.instructions[first].extents);
    if (points < kLeastPoints) return std::nullopt;
    std::optional<JoinedKernel> best;
    for (Extents leading = row_loops(program_.instructions[first]);
         !leading.empty() && points / element_count(leading) <= kLongestRow; leading.pop_back()) {
      if (auto run = join(first, leading, best ? best->instructions.size() : 1)) best = run;
    }
    return best;
  }

 private:
  // A run of more than `to_beat` loops.
  std::optional<JoinedKernel> join(Index first, const Extents& leading, Index to_beat) const {
    const Index rows = element_count(leading);
    std::vector<RowLoop> run;
    for (Index i = first; i < std::min(first + kMostLoops, std::ssize(program_.instructions));
         ++i) {
      std::optional<RowLoop> loop = by_rows(program_, program_.instructions[i], leading);
      if (!loop) break;
      run.push_back(*std::move(loop));
    }
    for (; std::ssize(run) > to_beat; run.pop_back()) {
      const Interval instructions{first, first + std::ssize(run)};
      const std::vector<Slab*> slabs = slabs_of(run);
      const Index block_rows = rows_per_block(slabs, rows);
      if (rows / block_rows < kLeastBlocks || !reuses_rows(run)) break;
      const Index scratch_bytes = give_scratch(slabs, instructions, rows, block_rows);
      if (!rows_are_independent(slabs, rows)) continue;
      return JoinedKernel{instructions, in_row_blocks(std::move(run), block_rows, scratch_bytes)};
    }
    return std::nullopt;
  }

  // The extents of the loops that count rows: those before the first that is reduced, if any are.
  Extents row_loops(const Instruction& instruction) const {
    const auto* loop = std::get_if<FusedLoop>(&instruction.operation);
    const Extents& extents = instruction.extents;
    if (loop == nullptr) return {};
    for (std::size_t i = 0; i < loop->outputs.size(); ++i) {
      if (!loop->outputs[i].combiner) continue;
      const Extents strides = to_strides(program_, instruction, instruction.outputs[i]).strides;
      const auto count = std::ranges::find(strides, 0) - strides.begin();
      if (count > 0) return {extents.begin(), extents.begin() + count};
    }
    auto end = extents.end() - 1;
    for (Index length = *end; end - extents.begin() > 1 && length * end[-1] <= kPlainRow;) {
      length *= *--end;
    }
    return {extents.begin(), end};
  }

  Index rows_per_block(const std::vector<Slab*>& slabs, Index rows) const {
    std::set<std::pair<int, Index>> seen;
    Index row_bytes = 1;
    for (const Slab* slab : slabs) {
      const Buffer& buffer = program_.buffers[slab->buffer];
      if (!seen.emplace(buffer.slot, buffer.offset + slab->origin).second) continue;
      row_bytes += std::min(slab->bytes.size(), slab->row_step);
    }
    const Index least = std::ranges::any_of(slabs, &Slab::is_total) ? kLeastRowsPerTotal : 1;
    const Index most = std::max<Index>(least, kMostBlockBytes / row_bytes);
    return std::clamp(std::max(rows / kWantedBlocks, kLeastBlockBytes / row_bytes), least, most);
  }

  // Returns the bytes of scratch memory. Buffers that share a place in the arena share one there.
  Index give_scratch(const std::vector<Slab*>& slabs, Interval instructions, Index rows,
                     Index block_rows) const {
    std::map<std::pair<Index, Index>, Index> offsets;
    Index bytes = 0;
    for (Slab* slab : slabs) {
      const Buffer& buffer = program_.buffers[slab->buffer];
      const auto keeps_to_its_row = [&](const Slab* other) {
        return other->buffer != slab->buffer ||
               (other->row_step * rows == buffer.bytes() && other->bytes.end <= other->row_step);
      };
      slab->scratch_offset = -1;
      if (buffer.slot != Buffer::kArena || !instructions.contains(lives_[slab->buffer]) ||
          !std::ranges::all_of(slabs, keeps_to_its_row)) {
        continue;
      }
      const auto [entry, is_new] = offsets.try_emplace({buffer.offset, slab->row_step}, bytes);
      if (is_new) bytes += round_up(block_rows * slab->row_step, kAlignment);
      slab->scratch_offset = entry->second;
    }
    return bytes;
  }

  // By address, since buffers that were alive at different times may share the arena.
  bool rows_are_independent(const std::vector<Slab*>& slabs, Index rows) const {
    const auto span_of = [&](const Slab& slab, Index count) {
      const Index base = program_.buffers[slab.buffer].offset;
      return Interval{base + slab.bytes.begin, base + slab.bytes.end + (count - 1) * slab.row_step};
    };
    for (std::size_t i = 0; i < slabs.size(); ++i) {
      for (std::size_t j = i; j < slabs.size(); ++j) {
        const Slab& a = *slabs[i];
        const Slab& b = *slabs[j];
        // Totals are written last, in their order.
        if (b.is_total || (!a.writes && !b.writes) || a.scratch_offset >= 0 ||
            b.scratch_offset >= 0 ||
            program_.buffers[a.buffer].slot != program_.buffers[b.buffer].slot ||
            intersect(span_of(a, rows), span_of(b, rows)).empty()) {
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
  std::vector<Interval> lives_;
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
