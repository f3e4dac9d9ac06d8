#include "einloom/backend/cuda/run/routine.h"

#include <algorithm>

namespace einloom::cuda {
namespace {

// The blocks of a larger launch would take the room of other work while they wait.
bool starts_early(const Device& device, const Kernel& kernel) {
  return device.capability() >= 90 && kernel.shared_bytes == 0 &&
         kernel.blocks * kernel.instances <= device.target().multiprocessors;
}

Launcher launcher_of(Device::Function function, Kernel kernel, bool is_early) {
  kernel.source.clear();
  kernel.source.shrink_to_fit();
  return {[function = std::move(function), kernel = std::move(kernel), is_early](
              Pointers addresses, void* /*workspace*/, CUstream stream) {
    const std::size_t pointers = addresses.size() / kernel.instances;
    const std::size_t numbers = kernel.numbers.size() / kernel.instances;
    thread_local Extents words;
    words.resize(kernel.room() * (pointers + numbers));
    for (int i = 0; i < kernel.instances; ++i) {
      Index* const own = &words[i * (pointers + numbers)];
      std::ranges::transform(addresses.subspan(i * pointers, pointers), own, on_device);
      std::copy_n(&kernel.numbers[i * numbers], numbers, own + pointers);
    }
    CUlaunchAttribute early{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    early.value.programmaticStreamSerializationAllowed = 1;
    const auto size = [](Index count) { return static_cast<unsigned>(count); };
    const CUlaunchConfig shape{size(kernel.blocks),
                               size(kernel.instances),
                               1,
                               size(kernel.threads),
                               1,
                               1,
                               size(kernel.shared_bytes),
                               stream,
                               &early,
                               is_early ? 1U : 0U};
    void* argument = words.data();
    EINLOOM_DRIVER(cuLaunchKernelEx, &shape, function.get(), &argument, nullptr);
  }};
}

}  // namespace

Routine::Routine(Device& device, Target target, FunctionRef<void(Recipe&)> plan) {
  while (true) {
    Recipe recipe(target);
    plan(recipe);
    launches_ = std::move(recipe.launches);
    workspace_start_ = recipe.scratch_bytes();
    try {
      prepare_libraries(device);
      return;
    } catch (const Declined& declined) {
      if (!std::exchange(
              declined.library == Library::Cudnn ? target.uses_cudnn : target.uses_cublas, false))
        throw;
    }
  }
}

void Routine::prepare_libraries(Device& device) {
  launchers_.clear();
  workspace_bytes_ = 0;
  for (const Launch& launch : launches_) {
    const auto launcher = [&]<class Work>(const Work& work) {
      if constexpr (std::is_same_v<Work, Kernel>) {
        return Launcher();
      } else {
        return prepare(device, work, launch.places);
      }
    };
    launchers_.push_back(std::visit(launcher, launch.work));
    workspace_bytes_ = std::max(workspace_bytes_,
                                round_up(launchers_.back().workspace_bytes, Place::kFullAlignment));
  }
}

const Kernel* Routine::only_kernel() const {
  return launches_.size() == 1 && scratch_bytes() == 0 ? std::get_if<Kernel>(&launches_[0].work)
                                                       : nullptr;
}

void Routine::add_instance(const Routine& other) {
  auto& kernel = std::get<Kernel>(launches_[0].work);
  ++kernel.instances;
  std::ranges::copy(other.only_kernel()->numbers, std::back_inserter(kernel.numbers));
  std::ranges::copy(other.launches_[0].places, std::back_inserter(launches_[0].places));
}

void Routine::load(Device& device, const std::vector<Routine*>& routines) {
  std::vector<const Kernel*> kernels;
  std::vector<Launcher*> launchers;
  for (Routine* routine : routines) {
    for (std::size_t i = 0; i < routine->launches_.size(); ++i) {
      const auto* kernel = std::get_if<Kernel>(&routine->launches_[i].work);
      if (kernel == nullptr) continue;
      kernels.push_back(kernel);
      launchers.push_back(&routine->launchers_[i]);
    }
  }
  const std::vector<Device::Function> functions = device.load(kernels);
  for (std::size_t i = 0; i < kernels.size(); ++i)
    *launchers[i] = launcher_of(functions[i], *kernels[i], starts_early(device, *kernels[i]));
  for (Routine* routine : routines) {
    for (Launch& launch : std::exchange(routine->launches_, {}))
      routine->places_.push_back(std::move(launch.places));
  }
}

void Routine::run(const Addresses& addresses, CUstream stream) const {
  thread_local std::vector<void*> pointers;
  for (std::size_t i = 0; i < launchers_.size(); ++i) {
    pointers.clear();
    for (const Place& place : places_[i]) pointers.push_back(addresses.of(place));
    launchers_[i].launch(pointers, addresses.scratch + workspace_start_, stream);
  }
}

}  // namespace einloom::cuda
