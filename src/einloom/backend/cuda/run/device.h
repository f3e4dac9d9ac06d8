#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "einloom/backend/cuda/plan/recipe.h"
#include "einloom/backend/cuda/run/libraries.h"

namespace einloom::cuda {

inline CUdeviceptr on_device(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

/// One GPU, in the context that other libraries use too. It lasts as long as the process.
class Device {
 public:
  /// Throws ValueError if there is no such GPU.
  static Device& get(int ordinal);

  /// While one exists, this thread's calls of CUDA go to the device. If that fails, so do they.
  class Scope {
   public:
    explicit Scope(const Device& device) : device_(device) { device.push_(device.context_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      CUcontext popped{};
      device_.pop_(&popped);
    }

   private:
    const Device& device_;
  };

  int ordinal() const { return ordinal_; }
  int capability() const { return capability_; }
  const Target& target() const { return target_; }
  Index memory() const { return static_cast<Index>(memory_); }
  /// It differs between GPUs, also on different hosts.
  std::string identity() const;

  /// Destroys `handle` with the last copy. Errors are ignored, since the driver may have shut down.
  template <class Handle, class Destroy>
  std::shared_ptr<Handle> own(Handle* handle, const Destroy& destroy) const {
    return {handle, [this, destroy](Handle* owned) {
              const Scope scope(*this);
              destroy(owned);
            }};
  }

  /// Memory for work that comes later on `stream`. A MemoryError names the purpose.
  void* take(Index bytes, CUstream stream, std::string_view purpose) const;
  /// For reuse after the work that is on `stream` now.
  void give_back(void* memory, CUstream stream) const { free_(on_device(memory), stream); }

  using Function = std::shared_ptr<CUfunc_st>;
  /// Compiles those that aren't in the cache.
  std::vector<Function> load(const std::vector<const Kernel*>& kernels);

 private:
  explicit Device(int ordinal);

  // Destructors call these, so they are looked up beforehand.
  decltype(&cuCtxPushCurrent) push_ = EINLOOM_CUDA_SYMBOL(Driver, cuCtxPushCurrent);
  decltype(&cuCtxPopCurrent) pop_ = EINLOOM_CUDA_SYMBOL(Driver, cuCtxPopCurrent);
  decltype(&cuMemFreeAsync) free_ = EINLOOM_CUDA_SYMBOL(Driver, cuMemFreeAsync);

  int ordinal_;
  CUdevice device_{};
  CUcontext context_{};
  CUmemoryPool pool_{};
  int capability_;
  std::size_t memory_ = 0;
  Target target_;
  std::mutex mutex_;
  std::unordered_map<std::string, Function> functions_;  // By source.
};

/// A stream of Einloom's own.
class Queue {
 public:
  explicit Queue(Device& device);

  Device& device() const { return device_; }
  CUstream stream() const { return stream_.get(); }

  /// It is for work on this stream, and may be dropped as soon as that is queued.
  Block allocate(Index bytes, std::string_view purpose) const;
  /// The host's memory may be reused on return, unless it is pinned.
  void upload(void* to, const void* from, Index bytes) const;
  /// The bytes have arrived after `finish`.
  void download(void* to, const void* from, Index bytes) const;
  void finish() const;

 private:
  Device& device_;
  std::shared_ptr<CUstream_st> stream_;
};

}  // namespace einloom::cuda
