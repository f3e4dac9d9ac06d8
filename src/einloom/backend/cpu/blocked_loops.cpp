#include "einloom/backend/cpu/blocked_loops.h"

#include <cmath>

#include "einloom/backend/cpu/rows/nest.h"
#include "einloom/base/memory.h"
#include "einloom/prim/scalar_math.h"

namespace einloom::cpu {
namespace {

// Totals are kept apart for at least this many pieces of the rows, which threads share out. The
// number can't depend on the threads, or the rounding would.
constexpr Index kLeastTotalPieces = 16;
// More than enough work for a task.
constexpr Index kPieceBytes = 1 << 20;

// Shorter rows are those of per-row numbers, which take few cache lines.
constexpr Index kLeastStreamedRow = 128;
// With fewer, there is little arithmetic for prefetches to hide behind, and they only cost time.
constexpr Index kLeastPassesPerStream = 2;

// An output that is reduced over the rows. Each block's part is added to that of its piece.
struct Total {
  std::size_t slab;
  Index bytes;   // Of a part.
  Index offset;  // Of the first piece's part.
  FusedPlan add;
  FusedPlan finish;
};

class BlockedLoops {
 public:
  BlockedLoops(std::vector<RowLoop> loops, Index block_rows, Index scratch_bytes)
      : rows_(loops[0].loop.extents[0]),
        block_rows_(block_rows),
        blocks_(divide_up(rows_, block_rows)),
        // Two levels of equal length give the least rounding error.
        pieces_(std::clamp<Index>(std::lround(std::sqrt(blocks_)),
                                  std::min(blocks_, kLeastTotalPieces), blocks_)),
        scratch_bytes_(scratch_bytes) {
    for (auto& [loop, input_count, slabs] : loops) {
      const std::size_t first_output = slabs_.size() + input_count;
      slabs_.insert(slabs_.end(), slabs.begin(), slabs.end());
      for (std::size_t i = 0; i < loop.outputs.size(); ++i) {
        if (slabs_[first_output + i].is_total) add_total(loop, loop.outputs[i], first_output + i);
      }
      loop.extents[0] = block_rows;
      const FusedPlan whole(loop);
      loop.extents[0] = rows_ % block_rows;
      steps_.push_back({whole, loop.extents[0] == 0 ? whole : FusedPlan(loop), input_count,
                        loop.outputs.size()});
    }
    if (totals_.empty()) pieces_ = blocks_;
    plan_lookahead();
  }

  void operator()(Pointers pointers, Pointers /*outputs*/) const {
    const Block parts = allocate(parts_bytes_, "the totals of blocks of rows");
    rows::share_out(pieces_, kPieceBytes, [&](Index begin, Index end) {
      const Block scratch = allocate(scratch_bytes_, "a block of rows");
      std::vector<void*> moved(slabs_.size());
      std::vector<fused::Lookahead::Stream> streams = streams_;
      for (Index piece = begin; piece < end; ++piece) {
        run_piece(pointers, piece, scratch.get(), parts.get(), moved, streams);
      }
    });
    for (const Total& total : totals_) {
      void* const all = parts.get() + total.offset;
      total.finish.run({&all, 1}, pointers.subspan(total.slab, 1));
    }
  }

 private:
  struct Step {
    FusedPlan whole;
    FusedPlan rest;  // For a last, shorter block.
    std::size_t input_count;
    std::size_t output_count;
  };

  void plan_lookahead() {
    Index points = 0;
    for (std::size_t i = 0; i < slabs_.size(); ++i) {
      const Slab& slab = slabs_[i];
      const auto has_same_rows = [&](std::size_t other) {
        return slabs_[other].buffer == slab.buffer &&
               std::abs(slabs_[other].origin - slab.origin) < slab.row_step;
      };
      if (slab.scratch_offset >= 0 || slab.row_step < kLeastStreamedRow ||
          slab.row_step > 2 * slab.bytes.size() || std::ranges::any_of(streamed_, has_same_rows)) {
        continue;
      }
      streamed_.push_back(i);
      points += block_rows_ * slab.row_step / slab.element_bytes;
    }
    FusedPlan::Passes all{};
    for (const Step& step : steps_) {
      const auto [count, own_points] = step.whole.passes();
      all = {all.count + count, all.points + own_points};
    }
    if (all.points < kLeastPassesPerStream * points) streamed_.clear();
    for (const std::size_t slab : streamed_) {
      streams_.push_back(
          {0, round_up(block_rows_ * slabs_[slab].row_step / all.count, kAlignment)});
    }
  }

  // Redirects the output to a dense part in the scratch memory.
  void add_total(FusedLoop& loop, LoopOutput& output, std::size_t slab) {
    using Kind = ScalarStep::Kind;
    const DType dtype = loop.steps[output.step].dtype;
    const Combiner combiner = output.combiner.value_or(Combiner::Sum);
    const auto [dense, count] = rows::dense_like(loop.extents, {dtype, 0, output.strides});
    const Index bytes = round_up(count * size_of(dtype), kAlignment);

    const FusedLoop add{{count},
                        {{Kind::Load, dtype, 0, {1}},
                         {Kind::Load, dtype, 1, {1}},
                         {.kind = Kind::Apply,
                          .dtype = dtype,
                          .function = scalar_math::function_of(combiner),
                          .operands = {0, 1, -1}}},
                        {{2, {1}}}};
    FusedLoop finish = rows::transfer_loop(loop.extents, &dense, {dtype, 0, output.strides});
    finish.extents[0] = pieces_;
    finish.steps[0].strides[0] = bytes / size_of(dtype);
    finish.outputs[0].combiner = combiner;
    totals_.push_back({slab, bytes, parts_bytes_, FusedPlan(add), FusedPlan(finish)});
    parts_bytes_ += pieces_ * bytes;
    slabs_[slab].origin = 0;
    slabs_[slab].scratch_offset = std::exchange(scratch_bytes_, scratch_bytes_ + bytes);
    output.strides = dense.strides;
  }

  void run_piece(Pointers pointers, Index piece, std::byte* scratch, std::byte* parts,
                 std::vector<void*>& moved, std::span<fused::Lookahead::Stream> streams) const {
    const Interval blocks = split_interval({0, blocks_}, pieces_, piece);
    for (Index block = blocks.begin; block < blocks.end; ++block) {
      for (std::size_t i = 0; i < slabs_.size(); ++i) {
        const Slab& slab = slabs_[i];
        moved[i] = slab.scratch_offset >= 0
                       ? scratch + slab.scratch_offset + slab.origin
                       : static_cast<std::byte*>(pointers[i]) + block * block_rows_ * slab.row_step;
      }
      const auto part_of = [&](const Total& total) {
        return parts + total.offset + piece * total.bytes;
      };
      for (const Total& total : totals_) {
        if (block == blocks.begin) moved[total.slab] = part_of(total);
      }
      for (std::size_t i = 0; i < streams.size(); ++i) {
        const std::size_t slab = streamed_[i];
        streams[i].at =
            reinterpret_cast<std::uintptr_t>(moved[slab]) + block_rows_ * slabs_[slab].row_step;
      }
      void* const* next = moved.data();
      for (const auto& [whole, rest, input_count, output_count] : steps_) {
        const FusedPlan& plan = (block + 1) * block_rows_ <= rows_ ? whole : rest;
        plan.run({next, input_count}, {next + input_count, output_count}, {streams});
        next += input_count + output_count;
      }
      for (const Total& total : totals_) {
        const std::array<void*, 2> operands{part_of(total), moved[total.slab]};
        if (block > blocks.begin) total.add.run(operands, {operands.data(), 1});
      }
    }
  }

  Index rows_;
  Index block_rows_;
  Index blocks_;
  Index pieces_;
  Index scratch_bytes_;
  Index parts_bytes_ = 0;
  std::vector<Slab> slabs_;
  std::vector<Step> steps_;
  std::vector<Total> totals_;
  std::vector<std::size_t> streamed_;  // Slabs whose next block is prefetched.
  std::vector<fused::Lookahead::Stream> streams_;
};

}  // namespace

HostKernel in_row_blocks(std::vector<RowLoop> loops, Index block_rows, Index scratch_bytes) {
  return BlockedLoops(std::move(loops), block_rows, scratch_bytes);
}

}  // namespace einloom::cpu
