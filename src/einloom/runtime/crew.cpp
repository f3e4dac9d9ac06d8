#include "einloom/runtime/crew.h"

#include <future>

#include "einloom/backend/cpu/backend.h"
#include "einloom/backend/cuda/backend.h"
#include "einloom/backend/reference/backend.h"
#include "einloom/base/fail.h"
#include "einloom/comm/crew.h"
#include "einloom/comm/world.h"
#include "einloom/runtime/devices.h"

namespace einloom {
namespace {

Index processors_in_use(const RuntimeOptions& options, int gpu_count) {
  Index count = processor_count(options, gpu_count);
  for (const auto& [name, mesh] : options.meshes) {
    count = std::max(count, mesh.mesh_shape.size());
    for (const int processor : mesh.processors) count = std::max<Index>(count, processor + 1);
  }
  return count;
}

std::shared_ptr<const Backend> unowned(const Backend& backend) {
  return {std::shared_ptr<void>(), &backend};
}

}  // namespace

Crew::Crew(const Graph& graph, const RuntimeOptions& options) {
  RuntimeOptions own = options;
  if (!own.communicator) own.communicator = world_communicator();
  const DeviceChoice device = choose_device(options.device);
  if (device.kind != DeviceChoice::Kind::Cuda) {
    const bool is_cpu = device.kind == DeviceChoice::Kind::Cpu;
    sessions_.push_back(std::make_unique<Session>(
        graph, own, unowned(is_cpu ? cpu::backend() : reference::backend())));
    return;
  }
  const int gpu_count = static_cast<int>(device.gpus.size());
  const Index size = own.communicator->size() > 1
                         ? 1
                         : std::clamp<Index>(processors_in_use(options, gpu_count), 1, gpu_count);
  const auto members =
      size > 1 ? crew_communicators(static_cast<int>(size)) : std::vector{own.communicator};
  if (options.layout.is_auto() && !options.memory_limit)
    own.memory_limit = cuda::usable_memory(device.gpus[0]);
  for (Index member = 0; member < size; ++member) {
    own.communicator = members[member];
    sessions_.push_back(std::make_unique<Session>(
        graph, own,
        cuda::make_backend(device.gpus[member], options.precision == Precision::High,
                           cpu::backend())));
  }
}

void Crew::together(FunctionRef<void(std::size_t)> work) {
  if (size() == 1) return work(0);
  thread_local const Crew* serving = nullptr;
  if (serving == this) fail("a callback can't use a runtime that is running it");
  const std::scoped_lock lock(turns_);
  std::vector<std::future<void>> others;  // Each waits for its thread when it is destroyed.
  for (std::size_t member = 1; member < size(); ++member) {
    others.push_back(std::async(std::launch::async, [this, work, member] {
      serving = this;
      work(member);
    }));
  }
  work(0);
  for (std::future<void>& other : others) other.get();
}

}  // namespace einloom
