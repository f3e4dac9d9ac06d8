#include <cufftXt.h>

#include "einloom/backend/cuda/run/routine.h"

#define EINLOOM_CUFFT(function, ...) \
  check_cufft(EINLOOM_CUDA_SYMBOL(Cufft, function)(__VA_ARGS__), #function)

namespace einloom::cuda {
namespace {

void check_cufft(cufftResult result, const char* function) {
  if (result == CUFFT_ALLOC_FAILED) fail<MemoryError>("the GPU's memory ran out in {}", function);
  if (result != CUFFT_SUCCESS)
    fail<std::runtime_error>("{} failed with error {}", function, static_cast<int>(result));
}

cufftType transform_type(const Fourier& fourier) {
  const bool is_double = real_type(fourier.from.dtype) == DType::Float64;
  if (!is_complex(fourier.from.dtype)) return is_double ? CUFFT_D2Z : CUFFT_R2C;
  if (!is_complex(fourier.to.dtype)) return is_double ? CUFFT_Z2D : CUFFT_C2R;
  return is_double ? CUFFT_Z2Z : CUFFT_C2C;
}

}  // namespace

Launcher prepare(Device& device, const Fourier& fourier, const std::vector<Place>& /*places*/) {
  cufftHandle handle{};
  EINLOOM_CUFFT(cufftCreate, &handle);
  const auto plan = device.own(new cufftHandle(handle), [](cufftHandle* owned) {
    EINLOOM_CUDA_SYMBOL(Cufft, cufftDestroy)(*owned);
    delete owned;
  });
  EINLOOM_CUFFT(cufftSetAutoAllocation, handle, 0);
  long long length = fourier.length;
  std::size_t workspace_bytes = 0;
  // In one dimension, the embeddings only say that the strides count.
  EINLOOM_CUFFT(cufftMakePlanMany64, handle, 1, &length, &length, fourier.from.stride,
                fourier.from.distance, &length, fourier.to.stride, fourier.to.distance,
                transform_type(fourier), fourier.count, &workspace_bytes);
  return {[plan, direction = fourier.is_forward ? CUFFT_FORWARD : CUFFT_INVERSE](
              Pointers x, void* workspace, CUstream stream) {
            EINLOOM_CUFFT(cufftSetStream, *plan, stream);
            EINLOOM_CUFFT(cufftSetWorkArea, *plan, workspace);
            EINLOOM_CUFFT(cufftXtExec, *plan, x[0], x[1], direction);
          },
          static_cast<Index>(workspace_bytes)};
}

}  // namespace einloom::cuda
