#pragma once

#include <functional>

#include "einloom/backend/cuda/run/device.h"
#include "einloom/base/function_ref.h"
#include "einloom/program/host_backend.h"

namespace einloom::cuda {

/// A launch that is ready to be queued, given the addresses of its places.
struct Launcher {
  std::function<void(Pointers addresses, void* workspace, CUstream stream)> launch;
  Index workspace_bytes = 0;
};

// Each may throw Declined.
Launcher prepare(Device& device, const Gemm& gemm, const std::vector<Place>& places);
Launcher prepare(Device& device, const Fourier& fourier, const std::vector<Place>& places);
Launcher prepare(Device& device, const Convolution& convolution, const std::vector<Place>& places);
Launcher prepare(Device& device, const LibraryAttention& attention,
                 const std::vector<Place>& places);

/// The blocks that places lie in.
struct Addresses {
  Pointers slots;
  std::byte* scratch = nullptr;
  std::byte* saved = nullptr;

  std::byte* of(const Place& place) const {
    if (place.slot >= 0) return static_cast<std::byte*>(slots[place.slot]) + place.offset;
    return (place.slot == Place::kScratch ? scratch : saved) + place.offset;
  }
};

/// A recipe that is bound to a device's kernels and libraries.
class Routine {
 public:
  /// It can run once it has been through `load`.
  Routine(Device& device, Target target, FunctionRef<void(Recipe&)> plan);
  /// Null unless it is just one kernel, without scratch memory.
  const Kernel* only_kernel() const;
  /// Takes over the work of another, whose only kernel has the same source and blocks.
  void add_instance(const Routine& other);
  /// Compiles the kernels of all of them at once.
  static void load(Device& device, const std::vector<Routine*>& routines);

  Index scratch_bytes() const { return workspace_start_ + workspace_bytes_; }
  Index launch_count() const { return std::ssize(launchers_); }
  void run(const Addresses& addresses, CUstream stream) const;

 private:
  void prepare_libraries(Device& device);

  std::vector<Launch> launches_;  // Until it is loaded; then only their places are kept.
  std::vector<std::vector<Place>> places_;
  std::vector<Launcher> launchers_;
  Index workspace_start_ = 0;
  Index workspace_bytes_ = 0;
};

}  // namespace einloom::cuda
