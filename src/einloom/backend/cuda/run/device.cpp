#include "einloom/backend/cuda/run/device.h"

#include <map>
#include <unordered_set>

#include "einloom/backend/cuda/backend.h"
#include "einloom/backend/cuda/run/compiler.h"

namespace einloom::cuda {
namespace {

constexpr int kLeastCapability = 80;
// Those in use stay loaded. The rest are dropped beyond this many, which take some tens of MiB.
constexpr std::size_t kMostCachedKernels = 4096;
// Freed memory is kept for reuse up to this share of the GPU's, and the rest left to other
// libraries.
constexpr std::uint64_t kKeptShare = 16;

}  // namespace

int device_count() {
  if (find_library(Library::Driver) == nullptr)
    fail("there is no CUDA GPU: NVIDIA's driver (libcuda.so.1) is not installed");
  int count = 0;
  const CUresult result = EINLOOM_CUDA_SYMBOL(Driver, cuInit)(0);
  if (result != CUDA_ERROR_NO_DEVICE && result != CUDA_ERROR_STUB_LIBRARY) {
    check(result, "cuInit");
    EINLOOM_DRIVER(cuDeviceGetCount, &count);
  }
  if (count == 0) fail("there is no CUDA GPU: the driver sees none. Check CUDA_VISIBLE_DEVICES.");
  return count;
}

// Libraries and kernels' scratch memory take the rest. Ranks with equal GPUs get equal numbers.
Index usable_memory(int device) { return Device::get(device).memory() / 8 * 7; }

Device& Device::get(int ordinal) {
  static std::mutex mutex;
  static auto* const devices = new std::map<int, Device*>;
  const std::scoped_lock lock(mutex);
  if (!devices->contains(ordinal)) {
    const int count = device_count();
    if (ordinal < 0 || ordinal >= count) {
      fail("there is no GPU {}: the GPUs are numbered from 0 to {}", ordinal, count - 1);
    }
    devices->emplace(ordinal, new Device(ordinal));
  }
  return *devices->at(ordinal);
}

Device::Device(int ordinal) : ordinal_(ordinal) {
  EINLOOM_DRIVER(cuDeviceGet, &device_, ordinal);
  const auto attribute = [&](CUdevice_attribute name) {
    int value = 0;
    EINLOOM_DRIVER(cuDeviceGetAttribute, &value, name, device_);
    return value;
  };
  capability_ = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (capability_ < kLeastCapability) {
    fail("GPU {} has compute capability {}.{}, and Einloom needs 8.0 or more", ordinal,
         capability_ / 10, capability_ % 10);
  }
  target_ = {attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
             attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};

  EINLOOM_DRIVER(cuDevicePrimaryCtxRetain, &context_, device_);

  const Scope scope(*this);
  const CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = {CU_MEM_LOCATION_TYPE_DEVICE, ordinal}};
  EINLOOM_DRIVER(cuMemPoolCreate, &pool_, &properties);
  EINLOOM_DRIVER(cuDeviceTotalMem, &memory_, device_);
  std::uint64_t kept = memory_ / kKeptShare;
  EINLOOM_DRIVER(cuMemPoolSetAttribute, pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
}

std::string Device::identity() const {
  CUuuid uuid{};
  EINLOOM_DRIVER(cuDeviceGetUuid, &uuid, device_);
  return {uuid.bytes, sizeof uuid.bytes};
}

void* Device::take(Index bytes, CUstream stream, std::string_view purpose) const {
  CUdeviceptr address = 0;
  std::size_t total = 0;
  const CUresult result = EINLOOM_CUDA_SYMBOL(Driver, cuMemAllocFromPoolAsync)(
      &address, std::max<Index>(bytes, 1), pool_, stream);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    std::size_t free = 0;
    EINLOOM_DRIVER(cuMemGetInfo, &free, &total);
    fail<MemoryError>("cannot allocate {} bytes for {} on GPU {}, which has {} of {} bytes free",
                      bytes, purpose, ordinal_, free, total);
  }
  check(result, "cuMemAllocFromPoolAsync");
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

std::vector<Device::Function> Device::load(const std::vector<const Kernel*>& kernels) {
  const std::scoped_lock lock(mutex_);
  if (functions_.size() > kMostCachedKernels) {
    std::erase_if(functions_, [](const auto& entry) { return entry.second.use_count() == 1; });
  }
  std::unordered_set<std::string> distinct;
  std::vector<const Kernel*> missing;
  for (const Kernel* kernel : kernels) {
    if (!functions_.contains(kernel->text()) && distinct.insert(kernel->text()).second)
      missing.push_back(kernel);
  }
  const std::vector<std::string> codes = compile(missing, capability_);
  for (std::size_t i = 0; i < missing.size(); ++i) {
    CUmodule module{};
    EINLOOM_DRIVER(cuModuleLoadData, &module, codes[i].data());
    const auto owner = own(module, EINLOOM_CUDA_SYMBOL(Driver, cuModuleUnload));
    CUfunction function{};
    EINLOOM_DRIVER(cuModuleGetFunction, &function, module, missing[i]->name.c_str());
    EINLOOM_DRIVER(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                   missing[i]->shared_bytes);
    functions_.emplace(missing[i]->text(), Function(owner, function));
  }
  std::vector<Function> functions;
  functions.reserve(kernels.size());
  for (const Kernel* kernel : kernels) functions.push_back(functions_.at(kernel->text()));
  return functions;
}

Queue::Queue(Device& device) : device_(device) {
  const Device::Scope scope(device);
  CUstream stream{};
  EINLOOM_DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  stream_ = device.own(stream, EINLOOM_CUDA_SYMBOL(Driver, cuStreamDestroy));
}

Block Queue::allocate(Index bytes, std::string_view purpose) const {
  const Device::Scope scope(device_);
  auto* memory = static_cast<std::byte*>(device_.take(bytes, stream(), purpose));
  return device_.own(memory, [&device = device_, stream = stream_](std::byte* owned) {
    device.give_back(owned, stream.get());
  });
}

void Queue::upload(void* to, const void* from, Index bytes) const {
  if (bytes > 0) EINLOOM_DRIVER(cuMemcpyHtoDAsync, on_device(to), from, bytes, stream());
}

void Queue::download(void* to, const void* from, Index bytes) const {
  if (bytes > 0) EINLOOM_DRIVER(cuMemcpyDtoHAsync, to, on_device(from), bytes, stream());
}

void Queue::finish() const { EINLOOM_DRIVER(cuStreamSynchronize, stream()); }

}  // namespace einloom::cuda
