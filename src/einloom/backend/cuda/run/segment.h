#pragma once

#include "einloom/backend/cuda/plan/hazards.h"
#include "einloom/backend/cuda/plan/program_planner.h"
#include "einloom/backend/cuda/run/routine.h"

namespace einloom {
struct Trace;
}

namespace einloom::cuda {

/// The memory that a program's routines need beside its slots.
struct Workspace {
  Block scratch;
  Block saved;
};

/// Consecutive instructions that need nothing from the host. From the second time that it runs on
/// the same addresses, it is replayed as a CUDA graph, in which independent instructions overlap.
class Segment {
 public:
  /// An instruction of its own, or a loop with a known count whose body is a segment.
  struct Task {
    const Instruction* instruction;
    std::vector<Region> regions;
    std::optional<Routine> routine;
    Index scratch_offset = 0;
    std::shared_ptr<Segment> body;
  };

  explicit Segment(std::shared_ptr<const Workspace> workspace) : workspace_(std::move(workspace)) {}

  Index launch_count() const;
  /// With a trace, it waits for each instruction in turn, to time it.
  void run(Pointers slots, const Queue& queue, Trace* trace);

  std::vector<Task> tasks;

 private:
  /// Calls `visit` for each routine in order, with loops unrolled.
  void for_each_routine(Pointers slots,
                        FunctionRef<void(const Task&, const Addresses&)> visit) const;
  void capture(Pointers slots, const Queue& queue);

  std::shared_ptr<const Workspace> workspace_;
  std::vector<void*> last_slots_;
  std::shared_ptr<CUgraphExec_st> graph_;  // For those.
};

}  // namespace einloom::cuda
