#include "einloom/backend/cuda/run/libraries.h"

#include <dlfcn.h>

#include <array>
#include <mutex>

#include "einloom/base/fail.h"

namespace einloom::cuda {
namespace {

// In the order of Library, for CUDA 13.
constexpr std::array kLibraryNames{"libcuda.so.1",   "libnvrtc.so.13", "libcublasLt.so.13",
                                   "libcufft.so.12", "libcudnn.so.9",  "libnccl.so.2"};

}  // namespace

void* find_library(Library library) {
  static std::array<std::once_flag, kLibraryNames.size()> tried;
  static std::array<void*, kLibraryNames.size()> handles;
  const auto index = static_cast<std::size_t>(library);
  std::call_once(tried[index], [&] {
    // By name first, so that a copy that PyTorch or JAX has loaded is shared.
    for (const std::string folder : {"", EINLOOM_CUDA_LIBRARY_DIR "/"}) {
      if (handles[index] == nullptr)
        handles[index] = dlopen((folder + kLibraryNames[index]).c_str(), RTLD_LAZY);
    }
  });
  return handles[index];
}

void* symbol(Library library, const char* name) {
  const char* file = kLibraryNames[static_cast<int>(library)];
  void* handle = find_library(library);
  if (handle == nullptr) fail<OSError>("cannot load {}. Add its folder to LD_LIBRARY_PATH.", file);
  void* address = dlsym(handle, name);
  if (address == nullptr) fail<OSError>("{} has no {}: it is older than CUDA 13", file, name);
  return address;
}

void check(CUresult result, const char* function) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = "an unknown error";
  EINLOOM_CUDA_SYMBOL(Driver, cuGetErrorString)(result, &reason);
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    fail<MemoryError>("the GPU's memory ran out in {}", function);
  fail<std::runtime_error>("CUDA's {} failed: {}", function,
                           reason == nullptr ? "an unknown error" : reason);
}

}  // namespace einloom::cuda
