#pragma once

#include "einloom/backend/cuda/plan/batching.h"
#include "einloom/backend/cuda/run/segment.h"
#include "einloom/backend/cuda/run/transport.h"
#include "einloom/program/repeat.h"

namespace einloom::cuda {

/// What the programs of one runtime share.
struct Station {
  Queue queue;
  Target target;
  const HostBackend& host;
  std::unique_ptr<Transport> transport;  ///< Made by the first call that has several ranks.
};

/// A program whose slots all lie on the GPU. Running it only queues the work, except where the host
/// needs a value: for a callback, a loop's condition, or a transfer without NCCL.
class DeviceProgram final : public Executable {
 public:
  DeviceProgram(std::shared_ptr<Station> station, const Program& program, Extents alignments);

  void run(std::span<void* const> slots, Lockstep& lockstep) override;

 private:
  struct Step {
    std::shared_ptr<Segment> segment;  // Or else the rest.
    Control control;
    const Instruction* instruction;
    std::vector<Region> regions;
  };

  void add(const ProgramPlanner& planner, const Instruction& instruction);
  void add_loop(const ProgramPlanner& planner, const Instruction& instruction,
                const LoopCall& loop);
  void add_routine(const Instruction& instruction, std::vector<Region> regions, Routine routine);
  Segment& open_segment();
  void finish_routines(Index saved_bytes);

  std::shared_ptr<Station> station_;
  std::shared_ptr<Workspace> workspace_ = std::make_shared<Workspace>();
  std::vector<Step> steps_;
  Batcher batcher_;  // For the last segment, since its last loop.
};

/// Runs a user's function on copies of its operands in the host's memory.
Control callback_on_host(const Station& station, const ProgramPlanner& planner,
                         const Instruction& instruction);

}  // namespace einloom::cuda
