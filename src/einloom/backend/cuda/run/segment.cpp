#include "einloom/backend/cuda/run/segment.h"

#include <algorithm>

#include "einloom/program/repeat.h"
#include "einloom/program/trace.h"

namespace einloom::cuda {

Index Segment::launch_count() const {
  Index count = 0;
  for (const Task& task : tasks) {
    count += task.routine ? task.routine->launch_count()
                          : std::get<LoopCall>(task.instruction->operation).trip_count.value_or(0) *
                                task.body->launch_count();
  }
  return count;
}

void Segment::for_each_routine(Pointers slots,
                               FunctionRef<void(const Task&, const Addresses&)> visit) const {
  for (const Task& task : tasks) {
    const Addresses addresses{slots, workspace_->scratch.get() + task.scratch_offset,
                              workspace_->saved.get()};
    if (task.routine) {
      visit(task, addresses);
      continue;
    }
    const auto& loop = std::get<LoopCall>(task.instruction->operation);
    std::vector<void*> operands;
    operands.reserve(task.regions.size());
    for (const Region& region : task.regions) operands.push_back(addresses.of(region.place));
    std::vector<void*> inner(loop.slots.size());
    for (Index step = 0; step < loop.trip_count; ++step) {
      bind_step(loop, step, operands, Pointers(operands).subspan(task.instruction->inputs.size()),
                inner);
      task.body->for_each_routine(inner, visit);
    }
  }
}

void Segment::run(Pointers slots, const Queue& queue, Trace* trace) {
  if (trace == nullptr && std::ranges::equal(slots, last_slots_) && !tasks.empty()) {
    if (!graph_) capture(slots, queue);
    EINLOOM_DRIVER(cuGraphLaunch, graph_.get(), queue.stream());
    return;
  }
  graph_.reset();
  last_slots_.assign(slots.begin(), slots.end());
  if (trace != nullptr) queue.finish();
  for_each_routine(slots, [&](const Task& task, const Addresses& addresses) {
    const auto begin = trace == nullptr ? Trace::Clock::time_point() : Trace::Clock::now();
    task.routine.value().run(addresses, queue.stream());
    if (trace == nullptr) return;
    queue.finish();
    trace->add(*task.instruction, begin);
  });
}

// It records on a stream of its own, because other threads may free memory on the queue's.
void Segment::capture(Pointers slots, const Queue& queue) {
  const Queue recorder(queue.device());
  CUstream stream = recorder.stream();
  Hazards hazards;
  std::vector<std::vector<CUgraphNode>> ends;  // By task.
  const auto record = [&](const Task& task, const Addresses& addresses) {
    std::vector<Hazards::Touch> touches;
    const auto touch = [&](const std::byte* start, Index bytes, bool is_written) {
      touches.push_back({on_device(start), on_device(start + bytes), is_written});
    };
    for (const Region& region : task.regions)
      touch(addresses.of(region.place), region.bytes, region.is_written);
    touch(addresses.scratch, task.routine.value().scratch_bytes(), true);
    std::vector<CUgraphNode> before;
    for (const int earlier : hazards.add_task(touches))
      before.insert(before.end(), ends[earlier].begin(), ends[earlier].end());
    EINLOOM_DRIVER(cuStreamUpdateCaptureDependencies, stream, before.data(), nullptr, before.size(),
                   CU_STREAM_SET_CAPTURE_DEPENDENCIES);
    task.routine.value().run(addresses, stream);

    CUstreamCaptureStatus status{};
    const CUgraphNode* nodes = nullptr;
    const CUgraphEdgeData* edges = nullptr;
    std::size_t count = 0;
    EINLOOM_DRIVER(cuStreamGetCaptureInfo, stream, &status, nullptr, nullptr, &nodes, &edges,
                   &count);
    ends.emplace_back(nodes, nodes + count);
  };

  CUgraph graph{};
  EINLOOM_DRIVER(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  std::exception_ptr failure;
  try {
    for_each_routine(slots, record);
    std::vector<CUgraphNode> all;  // A capture can't end with loose ends.
    for (const std::vector<CUgraphNode>& nodes : ends)
      all.insert(all.end(), nodes.begin(), nodes.end());
    EINLOOM_DRIVER(cuStreamUpdateCaptureDependencies, stream, all.data(), nullptr, all.size(),
                   CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  } catch (...) {
    failure = std::current_exception();
  }
  const CUresult result = EINLOOM_CUDA_SYMBOL(Driver, cuStreamEndCapture)(stream, &graph);
  const auto owner = queue.device().own(graph, EINLOOM_CUDA_SYMBOL(Driver, cuGraphDestroy));
  if (failure) std::rethrow_exception(failure);
  check(result, "cuStreamEndCapture");
  CUgraphExec executable{};
  EINLOOM_DRIVER(cuGraphInstantiate, &executable, graph, 0);
  graph_ = queue.device().own(executable, EINLOOM_CUDA_SYMBOL(Driver, cuGraphExecDestroy));
}

}  // namespace einloom::cuda
