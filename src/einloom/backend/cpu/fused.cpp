#include "einloom/backend/cpu/fused.h"

#include <unistd.h>

#include <algorithm>
#include <optional>

#include "einloom/backend/cpu/fused/tile_runner.h"
#include "einloom/backend/cpu/threads.h"
#include "einloom/base/box.h"
#include "einloom/base/memory.h"
#include "einloom/program/loop_order.h"

namespace einloom::cpu {
namespace {

using fused::TileProgram;
using fused::TileRunner;
using Pointers = std::span<void* const>;

/// A task of fewer cycles than this doesn't repay handing it to another thread.
constexpr double kTaskCycles = 12'000;
/// A reduction to few elements is cut into about this many pieces. The number can't depend on the
/// threads, or the rounding would.
constexpr Index kReductionPieces = 64;
/// The stack space for the pieces' totals.
constexpr Index kSavedTotalsBytes = 128 << 10;

/// Whether its results would have left the last cache before anything reads them. A loop that only
/// writes gains nothing from that.
bool outgrows_the_caches(const FusedLoop& loop) {
  // Some systems don't say, and those that do may count only one of their chiplets.
  static const auto cache =
      static_cast<double>(std::max<Index>(sysconf(_SC_LEVEL3_CACHE_SIZE), 32 << 20));
  double read = 0;
  double all = 0;
  for (const auto& [strides, bytes] : footprints_of(loop)) {
    const auto has_these = [own = strides](const LoopOutput& output) {
      return &output.strides == own;
    };
    all += bytes;
    read += std::ranges::any_of(loop.outputs, has_these) ? 0 : bytes;
  }
  return all > 1.25 * cache && 4 * read >= all;
}

/// A program, with each group of tiles cut into pieces that may run on different threads.
class DividedProgram {
 public:
  explicit DividedProgram(TileProgram program)
      : program_(std::move(program)), total_bytes_(TileRunner::total_bytes(program_)) {
    const fused::Tiling& tiling = program_.tiling;
    const double tile_cycles = static_cast<double>(divide_up(tiling.points(), 16) * program_.cost) +
                               kCallCycles * static_cast<double>(program_.instructions.size() + 1);
    const auto tiles = static_cast<double>(tiling.groups * tiling.tiles_per_group);
    most_tasks_ = static_cast<Index>(std::clamp(tiles * tile_cycles / kTaskCycles, 1.0, tiles));
    if (total_bytes_ > 0) {
      const Index wanted =
          std::min({most_tasks_, kReductionPieces, kSavedTotalsBytes / total_bytes_});
      pieces_ = std::max<Index>(1, wanted / tiling.groups);
    }
    most_tasks_ = std::min(most_tasks_, tiling.groups * pieces_);
  }

  const TileProgram& program() const { return program_; }

  void run(Pointers inputs, Pointers outputs, fused::Lookahead lookahead) const {
    if (pieces_ > 1) return run_pieces(inputs, outputs, lookahead);
    parallel_ranges(program_.tiling.groups, most_tasks_, [&](Index first, Index end) {
      TileRunner runner(program_, inputs, outputs, first * program_.tiling.tiles_per_group,
                        lookahead);
      if (program_.reductions.empty()) return runner.map(end - first);
      runner.reduce_groups(end - first);
    });
  }

 private:
  static constexpr double kCallCycles = 10;

  [[gnu::noinline]] void run_pieces(Pointers inputs, Pointers outputs,
                                    fused::Lookahead lookahead) const {
    alignas(kAlignment) std::byte saved[kSavedTotalsBytes];
    const Index groups = program_.tiling.groups;
    const Index tiles = program_.tiling.tiles_per_group;
    const auto first_tile = [&](Index piece) {
      return piece / pieces_ * tiles + split_interval({0, tiles}, pieces_, piece % pieces_).begin;
    };
    parallel_ranges(groups * pieces_, most_tasks_, [&](Index piece, Index end) {
      TileRunner runner(program_, inputs, outputs, first_tile(piece), lookahead);
      for (; piece < end; ++piece) {
        runner.reduce(first_tile(piece + 1) - first_tile(piece));
        runner.save_totals(saved + piece * total_bytes_);
      }
    });
    for (Index group = 0; group < groups; ++group) {
      TileRunner runner(program_, inputs, outputs, group * tiles);
      runner.merge_totals(saved + group * pieces_ * total_bytes_, pieces_);
      runner.store_totals();
    }
  }

  TileProgram program_;
  Index total_bytes_;
  Index most_tasks_ = 1;
  Index pieces_ = 1;  ///< Of each group.
};

}  // namespace

class FusedPlan::Kernel {
 public:
  explicit Kernel(const FusedLoop& loop)
      : in_place_(fused::compile(loop, fused::Traffic::InPlace)) {
    if (!in_place_.program().hazards.empty()) {
      buffered_.emplace(fused::compile(loop, fused::Traffic::Buffered));
    }
    if (!outgrows_the_caches(loop)) return;
    TileProgram streamed = fused::compile(loop, fused::Traffic::Streamed);
    if (streamed.streams) streamed_.emplace(std::move(streamed));
  }

  const TileProgram& program() const { return in_place_.program(); }

  void run(Pointers inputs, Pointers outputs, fused::Lookahead lookahead) const {
    if (streamed_ && std::ranges::find_first_of(outputs, inputs) == outputs.end())
      return streamed_->run(inputs, outputs, lookahead);
    const auto collides = [&](const std::pair<int, int>& hazard) {
      return inputs[hazard.first] == outputs[hazard.second];
    };
    const bool buffers = buffered_ && std::ranges::any_of(in_place_.program().hazards, collides);
    (buffers ? *buffered_ : in_place_).run(inputs, outputs, lookahead);
  }

 private:
  DividedProgram in_place_;
  std::optional<DividedProgram> buffered_;
  std::optional<DividedProgram> streamed_;
};

FusedPlan::FusedPlan(const FusedLoop& loop) : kernel_(std::make_shared<Kernel>(loop)) {}

void FusedPlan::run(Pointers inputs, Pointers outputs, fused::Lookahead lookahead) const {
  kernel_->run(inputs, outputs, lookahead);
}

FusedPlan::Passes FusedPlan::passes() const {
  const auto& [tiling, instructions] =
      std::tie(kernel_->program().tiling, kernel_->program().instructions);
  const Index count = std::ranges::count_if(instructions, &fused::Instruction::is_long) +
                      (tiling.columns.reduced ? 1 : 0);
  const Index calls = count * tiling.groups * tiling.tiles_per_group;
  return {calls, calls * tiling.points()};
}

}  // namespace einloom::cpu
