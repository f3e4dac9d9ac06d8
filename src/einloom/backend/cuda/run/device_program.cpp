#include "einloom/backend/cuda/run/device_program.h"

#include "einloom/prim/callback.h"
#include "einloom/program/trace.h"

namespace einloom::cuda {
namespace {

// A longer loop is launched step by step: its graph would take seconds to build, and Ctrl-C
// couldn't stop it.
constexpr Index kMostUnrolledLaunches = 20'000;
// Routines take their scratch memory in turn from a ring of at least this size, so that neighbours
// don't have to wait for each other.
constexpr Index kScratchRingBytes = Index{128} << 20;

}  // namespace

DeviceProgram::DeviceProgram(std::shared_ptr<Station> station, const Program& program,
                             Extents alignments)
    : station_(std::move(station)) {
  const ProgramPlanner planner(program, std::move(alignments), station_->target);
  for (const Instruction& instruction : program.instructions) {
    check_interrupt();
    add(planner, instruction);
  }
  batcher_ = {};
  finish_routines(planner.saved_bytes());
}

Segment& DeviceProgram::open_segment() {
  if (steps_.empty() || !steps_.back().segment) {
    steps_.push_back({std::make_shared<Segment>(workspace_)});
    batcher_ = {};
  }
  return *steps_.back().segment;
}

void DeviceProgram::add(const ProgramPlanner& planner, const Instruction& instruction) {
  if (const auto* loop = std::get_if<LoopCall>(&instruction.operation))
    return add_loop(planner, instruction, *loop);
  Step step{nullptr, nullptr, &instruction, planner.regions(instruction)};
  const auto* call = std::get_if<KernelCall>(&instruction.operation);
  if (const auto* transfer = std::get_if<TransferCall>(&instruction.operation)) {
    step.control = [&station = *station_, transfer](Pointers inputs, Pointers outputs,
                                                    Lockstep& lockstep) {
      auto* received = static_cast<std::byte*>(outputs[0]);
      if (transfer->waits) return station.transport->wait(*transfer->transfer, received, lockstep);
      station.transport->start(*transfer->transfer, static_cast<std::byte*>(inputs[0]), received,
                               lockstep);
    };
  } else if (std::holds_alternative<Commit>(instruction.operation)) {
    step.control = [](Pointers /*inputs*/, Pointers /*outputs*/, Lockstep& lockstep) {
      lockstep.commit();
    };
    // Queued work can't fail on one rank alone, so the vote may come first, and leave a graph
    // whole.
    if (!steps_.empty() && steps_.back().segment) {
      steps_.insert(steps_.end() - 1, std::move(step));
      return;
    }
  } else if (call != nullptr && call->as<prim::Callback>() != nullptr) {
    step.control = callback_on_host(*station_, planner, instruction);
  } else {
    Routine routine(station_->queue.device(), station_->target,
                    [&](Recipe& recipe) { planner.plan(recipe, instruction); });
    return add_routine(instruction, std::move(step.regions), std::move(routine));
  }
  steps_.push_back(std::move(step));
}

void DeviceProgram::add_routine(const Instruction& instruction, std::vector<Region> regions,
                                Routine routine) {
  std::vector<Segment::Task>& tasks = open_segment().tasks;
  const std::optional<int> host =
      batcher_.add(regions, routine.only_kernel(), static_cast<int>(tasks.size()));
  if (!host) return tasks.push_back({&instruction, std::move(regions), std::move(routine)});
  tasks[*host].routine.value().add_instance(routine);
  tasks[*host].regions.insert(tasks[*host].regions.end(), regions.begin(), regions.end());
}

void DeviceProgram::add_loop(const ProgramPlanner& planner, const Instruction& instruction,
                             const LoopCall& loop) {
  std::vector<Region> regions = planner.regions(instruction);
  const auto body =
      std::make_shared<DeviceProgram>(station_, *loop.body, planner.body_alignments(instruction));
  const std::shared_ptr<Segment> whole =
      body->steps_.size() == 1 ? body->steps_[0].segment : nullptr;
  if (whole && loop.trip_count && !loop.is_collective &&
      *loop.trip_count <= kMostUnrolledLaunches / std::max<Index>(whole->launch_count(), 1)) {
    open_segment().tasks.push_back(
        {.instruction = &instruction, .regions = std::move(regions), .body = whole});
    batcher_ = {};
    return;
  }
  const auto holds = [&queue = station_->queue](const void* condition) {
    bool value = false;
    queue.download(&value, condition, sizeof value);
    queue.finish();
    return value;
  };
  steps_.push_back({nullptr, repeat(loop, body, holds), &instruction, std::move(regions)});
}

void DeviceProgram::finish_routines(Index saved_bytes) {
  std::vector<Routine*> routines;
  Index next = 0;
  Index ring_bytes = 0;
  for (const Step& step : steps_) {
    if (!step.segment) continue;
    for (Segment::Task& task : step.segment->tasks) {
      if (!task.routine) continue;
      routines.push_back(&*task.routine);
      const Index bytes = task.routine->scratch_bytes();
      if (next + bytes > std::max(ring_bytes, kScratchRingBytes)) next = 0;
      task.scratch_offset = next;
      ring_bytes = std::max(ring_bytes, next += bytes);
    }
  }
  workspace_->scratch = station_->queue.allocate(ring_bytes, "the kernels' scratch memory");
  workspace_->saved =
      station_->queue.allocate(saved_bytes, "the results that attention keeps for its gradient");
  Routine::load(station_->queue.device(), routines);
}

void DeviceProgram::run(std::span<void* const> slots, Lockstep& lockstep) {
  std::vector<void*> operands;
  for (const Step& step : steps_) {
    if (step.segment) {
      lockstep.attempt([&] { step.segment->run(slots, station_->queue, lockstep.trace); });
      continue;
    }
    operands.clear();
    for (const Region& region : step.regions) operands.push_back(Addresses{slots}.of(region.place));
    const std::size_t inputs = step.instruction->inputs.size();
    const auto begin = lockstep.trace == nullptr ? Trace::Clock::time_point() : Trace::Clock::now();
    step.control(Pointers(operands).first(inputs), Pointers(operands).subspan(inputs), lockstep);
    if (lockstep.trace != nullptr) lockstep.trace->add(*step.instruction, begin);
  }
}

}  // namespace einloom::cuda
