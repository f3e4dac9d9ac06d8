#include "einloom/backend/cuda/run/cudnn.h"

#include <map>

#define EINLOOM_CUDNN(function, ...) \
  check_cudnn(EINLOOM_CUDA_SYMBOL(Cudnn, function)(__VA_ARGS__), #function)

namespace einloom::cuda {
namespace {

// These two add the terms as they are, and in a fixed order. Winograd's and Fourier's lose digits.
constexpr auto kResponsesAlgorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
constexpr auto kFiltersAlgorithm = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;

void check_cudnn(cudnnStatus_t status, const char* function) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Declined(Library::Cudnn,
                 fmt::format("{} failed: {}", function,
                             EINLOOM_CUDA_SYMBOL(Cudnn, cudnnGetErrorString)(status)));
}

cudnnDataType_t cudnn_type(DType dtype) {
  if (is_half(dtype)) return dtype == DType::Float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  return dtype == DType::Float32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

std::vector<int> narrowed(const Extents& numbers) { return {numbers.begin(), numbers.end()}; }

std::shared_ptr<cudnnTensorStruct> channels_last(const Device& device, DType dtype,
                                                 const Extents& shape) {
  cudnnTensorDescriptor_t tensor{};
  EINLOOM_CUDNN(cudnnCreateTensorDescriptor, &tensor);
  auto owner = device.own(tensor, EINLOOM_CUDA_SYMBOL(Cudnn, cudnnDestroyTensorDescriptor));
  const Extents strides = dense_strides(shape, joined({{0}, loops_from(2, shape), {1}}));
  EINLOOM_CUDNN(cudnnSetTensorNdDescriptor, tensor, cudnn_type(dtype),
                static_cast<int>(shape.size()), narrowed(shape).data(), narrowed(strides).data());
  return owner;
}

std::shared_ptr<cudnnFilterStruct> describe_filters(const Device& device, const Convolution& call) {
  cudnnFilterDescriptor_t filters{};
  EINLOOM_CUDNN(cudnnCreateFilterDescriptor, &filters);
  auto owner = device.own(filters, EINLOOM_CUDA_SYMBOL(Cudnn, cudnnDestroyFilterDescriptor));
  EINLOOM_CUDNN(cudnnSetFilterNdDescriptor, filters, cudnn_type(call.dtype), CUDNN_TENSOR_NHWC,
                static_cast<int>(call.filters.size()), narrowed(call.filters).data());
  return owner;
}

std::shared_ptr<cudnnConvolutionStruct> describe_windows(const Device& device,
                                                         const Convolution& call) {
  cudnnConvolutionDescriptor_t windows{};
  EINLOOM_CUDNN(cudnnCreateConvolutionDescriptor, &windows);
  auto owner = device.own(windows, EINLOOM_CUDA_SYMBOL(Cudnn, cudnnDestroyConvolutionDescriptor));
  const std::vector<int> padding(call.strides.size());
  EINLOOM_CUDNN(cudnnSetConvolutionNdDescriptor, windows, static_cast<int>(padding.size()),
                padding.data(), narrowed(call.strides).data(), narrowed(call.dilations).data(),
                CUDNN_CROSS_CORRELATION, cudnn_type(accumulator_type(call.dtype)));
  // cuDNN's default would round float32 to TensorFloat-32.
  const bool is_exact = call.dtype == DType::Float32 && !call.allows_tf32;
  EINLOOM_CUDNN(cudnnSetConvolutionMathType, windows,
                is_exact ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH);
  return owner;
}

}  // namespace

void with_cudnn(const Device& device, CUstream stream, FunctionRef<void(cudnnHandle_t)> use) {
  if (find_library(Library::Cudnn) == nullptr)
    throw Declined(Library::Cudnn, "cuDNN is not installed");
  static std::mutex mutex;
  static std::map<int, cudnnHandle_t> handles;
  const std::scoped_lock lock(mutex);
  cudnnHandle_t& handle = handles[device.ordinal()];
  if (handle == nullptr) EINLOOM_CUDNN(cudnnCreate, &handle);
  EINLOOM_CUDNN(cudnnSetStream, handle, stream);
  use(handle);
}

Launcher prepare(Device& device, const Convolution& convolution,
                 const std::vector<Place>& /*places*/) {
  Launcher launcher;
  with_cudnn(device, nullptr, [&](cudnnHandle_t handle) {
    const auto images = channels_last(device, convolution.dtype, convolution.images);
    const auto responses = channels_last(device, convolution.dtype, convolution.responses);
    const auto filters = describe_filters(device, convolution);
    const auto windows = describe_windows(device, convolution);
    std::size_t bytes = 0;
    if (convolution.gives_filters) {
      EINLOOM_CUDNN(cudnnGetConvolutionBackwardFilterWorkspaceSize, handle, images.get(),
                    responses.get(), windows.get(), filters.get(), kFiltersAlgorithm, &bytes);
    } else {
      EINLOOM_CUDNN(cudnnGetConvolutionForwardWorkspaceSize, handle, images.get(), filters.get(),
                    windows.get(), responses.get(), kResponsesAlgorithm, &bytes);
    }
    launcher.workspace_bytes = static_cast<Index>(bytes);
    launcher.launch = [=, &device](Pointers x, void* workspace, CUstream stream) {
      static constexpr float kOne = 1;
      static constexpr double kWideOne = 1;
      static constexpr double kZero = 0;
      const void* one =
          convolution.dtype == DType::Float64 ? static_cast<const void*>(&kWideOne) : &kOne;
      with_cudnn(device, stream, [&](cudnnHandle_t own) {
        if (convolution.gives_filters) {
          EINLOOM_CUDNN(cudnnConvolutionBackwardFilter, own, one, images.get(), x[0],
                        responses.get(), x[2], windows.get(), kFiltersAlgorithm, workspace, bytes,
                        &kZero, filters.get(), x[1]);
        } else {
          EINLOOM_CUDNN(cudnnConvolutionForward, own, one, images.get(), x[0], filters.get(), x[1],
                        windows.get(), kResponsesAlgorithm, workspace, bytes, &kZero,
                        responses.get(), x[2]);
        }
      });
    };
  });
  return launcher;
}

}  // namespace einloom::cuda
