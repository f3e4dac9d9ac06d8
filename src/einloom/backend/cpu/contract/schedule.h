#pragma once

#include <array>
#include <vector>

#include "einloom/backend/cpu/contract/convert.h"
#include "einloom/backend/cpu/contract/kernels.h"
#include "einloom/backend/cpu/contract/problem.h"

namespace einloom::cpu::contract {

/// What a schedule is fitted to. Cache sizes are in bytes, for one core.
struct Machine {
  Index l1;
  Index l2;
  int threads;

  static Machine current();

  /// Whether a tensor of this size is unlikely to be in L2 when it is needed.
  bool is_far(double bytes) const { return bytes > l2 / 2.0; }
  /// Whether it is unlikely to be in any cache. Systems report the last level's size unreliably,
  /// and other cores compete for it.
  static bool is_uncached(double bytes) { return bytes > (12 << 20); }
};

/// Which of a kernel's tables a loop goes into.
enum class Role : std::uint8_t { Lane, Step, Row, Batch };

struct Axis : Loop {
  Role role;
  Index box;  // How much of the extent one box covers.

  Index box_count() const { return divide_up(extent, box); }
};

/// A buffer's rows are padded to whole cache lines, unless they are this short.
inline constexpr Index kUnpaddedRowBytes = 256;

/// How a schedule's boxes are run.
struct Pacing {
  double cycles = 0;
  /// The sum is computed in this many parts, each into memory of its own, and these are added.
  Index parts = 1;
  bool is_parallel = false;
  /// The share of each tensor's next box that Tile asks for while it computes this one.
  std::array<float, 3> lookahead{};
};

/// One way to compute a problem.
struct Schedule {
  Method method;
  const Kernels* kernels;
  /// Whether the problem's lhs is this schedule's rhs, and its rhs this one's lhs.
  bool swapped;
  std::array<DType, 3> types;
  DType accumulator;
  /// By role, and within a role the fastest first.
  std::vector<Axis> axes;
  /// The tensors that pass through a buffer, one box at a time.
  std::array<bool, 3> packed;
  std::array<bool, 3> converts;
  Pacing pacing;

  bool sums_across_lanes() const { return method == Method::Dot || method == Method::Sum; }
  /// Whether the kernel reads or writes whole vectors of this tensor.
  bool has_lanes(Side side) const;
  /// Whether each group of steps in a box lies together in lhs, as a grouped kernel reads it.
  bool has_whole_groups() const;
  /// Whether the boxes suit Kernels::shared_lanewise.
  bool rows_share_rhs() const;
  /// The type of a tensor's elements as the kernel sees them.
  DType kernel_type(Side side) const;
  /// From an operand's own type to the kernel's, or from the kernel's to that of out.
  Conversion conversion(Side side) const;
  /// The length of the pieces of a box that are contiguous in every tensor that has lanes, and how
  /// many axes they span.
  std::pair<Index, int> lane_run() const;
};

/// Every way to compute the problem that is worth weighing, each as a single box.
std::vector<Schedule> strategies(const Problem& problem);

/// Cuts a schedule into boxes that suit the machine, and sets its pacing.
void fit(Schedule& schedule, const Machine& machine);

/// The fitted schedule with the fewest cycles.
Schedule best_schedule(const Problem& problem, const Machine& machine);

}  // namespace einloom::cpu::contract
