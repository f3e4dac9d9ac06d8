#include <cublasLt.h>

#include <array>
#include <map>
#include <numeric>

#include "einloom/backend/cuda/run/routine.h"

#define EINLOOM_CUBLAS(function, ...) \
  check_cublas(EINLOOM_CUDA_SYMBOL(Cublas, function)(__VA_ARGS__), #function)

namespace einloom::cuda {
namespace {

// What cuBLAS recommends for Hopper. An algorithm gets only as much as it asks for.
constexpr std::uint64_t kMostCublasWorkspace = 32 << 20;

void check_cublas(cublasStatus_t status, const char* function) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string reason = fmt::format(
      "{} failed: {}", function, EINLOOM_CUDA_SYMBOL(Cublas, cublasLtGetStatusString)(status));
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw MemoryError(reason);
  throw Declined(Library::Cublas, reason);
}

cublasLtHandle_t cublas_handle(const Device& device) {
  static std::mutex mutex;
  static std::map<int, cublasLtHandle_t> handles;
  const std::scoped_lock lock(mutex);
  cublasLtHandle_t& handle = handles[device.ordinal()];
  if (handle == nullptr) EINLOOM_CUBLAS(cublasLtCreate, &handle);
  return handle;
}

cudaDataType cublas_type(DType dtype) {
  static const std::map<DType, cudaDataType> types{
      {DType::Int8, CUDA_R_8I},       {DType::Int32, CUDA_R_32I},     {DType::Float16, CUDA_R_16F},
      {DType::BFloat16, CUDA_R_16BF}, {DType::Float32, CUDA_R_32F},   {DType::Float64, CUDA_R_64F},
      {DType::Complex64, CUDA_C_32F}, {DType::Complex128, CUDA_C_64F}};
  return types.at(dtype);
}

cublasComputeType_t compute_type(const Gemm& gemm) {
  if (gemm.accumulator == DType::Int32) return CUBLAS_COMPUTE_32I;
  if (real_type(gemm.accumulator) == DType::Float64) return CUBLAS_COMPUTE_64F;
  return gemm.allows_tf32 && !is_half(gemm.a.dtype) ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                    : CUBLAS_COMPUTE_32F;
}

// The descriptors are plain structs, so they need no destruction.
struct GemmCall {
  cublasLtHandle_t handle;
  cublasLtMatmulDescOpaque_t operation;
  std::array<cublasLtMatrixLayoutOpaque_t, 3> layouts;
  cublasLtMatmulHeuristicResult_t choice;
  std::complex<double> one;  // In the accumulator's type.
  std::complex<double> zero;
};

void describe_matrix(cublasLtMatrixLayout_t layout, const Gemm::Matrix& matrix, Index rows,
                     Index columns, Index batches) {
  if (matrix.is_transposed) std::swap(rows, columns);
  const auto count = static_cast<std::int32_t>(batches);
  EINLOOM_CUBLAS(cublasLtMatrixLayoutInit_internal, layout, sizeof *layout,
                 cublas_type(matrix.dtype), rows, columns, matrix.leading);
  EINLOOM_CUBLAS(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                 &count, sizeof count);
  EINLOOM_CUBLAS(cublasLtMatrixLayoutSetAttribute, layout,
                 CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &matrix.batch_stride,
                 sizeof matrix.batch_stride);
}

void choose_algorithm(GemmCall& call, const Gemm& gemm, const std::vector<Place>& places) {
  cublasLtMatmulPreferenceOpaque_t preference;
  EINLOOM_CUBLAS(cublasLtMatmulPreferenceInit_internal, &preference, sizeof preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    EINLOOM_CUBLAS(cublasLtMatmulPreferenceSetAttribute, &preference, name, &value, sizeof value);
  };
  const auto alignment = [&](int operand, const Gemm::Matrix& matrix) {
    const Index step = std::gcd(matrix.leading, matrix.batch_stride) * size_of(matrix.dtype);
    return static_cast<std::uint32_t>(std::gcd(places[operand].alignment(), step));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostCublasWorkspace);
  // The other schemes round partial sums to the result's type.
  if (is_half(gemm.c.dtype))
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(0, gemm.a));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(1, gemm.b));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(2, gemm.c));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(2, gemm.c));
  auto& [a, b, c] = call.layouts;
  int found = 0;
  EINLOOM_CUBLAS(cublasLtMatmulAlgoGetHeuristic, call.handle, &call.operation, &a, &b, &c, &c,
                 &preference, 1, &call.choice, &found);
  if (found == 0) throw Declined(Library::Cublas, "cuBLASLt has no algorithm for a product");
}

}  // namespace

Launcher prepare(Device& device, const Gemm& gemm, const std::vector<Place>& places) {
  const auto call = std::make_shared<GemmCall>();
  call->handle = cublas_handle(device);
  EINLOOM_CUBLAS(cublasLtMatmulDescInit_internal, &call->operation, sizeof call->operation,
                 compute_type(gemm), cublas_type(gemm.accumulator));
  for (const auto& [name, matrix] : {std::pair(CUBLASLT_MATMUL_DESC_TRANSA, gemm.a),
                                     std::pair(CUBLASLT_MATMUL_DESC_TRANSB, gemm.b)}) {
    const cublasOperation_t turn = matrix.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    EINLOOM_CUBLAS(cublasLtMatmulDescSetAttribute, &call->operation, name, &turn, sizeof turn);
  }
  describe_matrix(call->layouts.data(), gemm.a, gemm.m, gemm.k, gemm.batches);
  describe_matrix(&call->layouts[1], gemm.b, gemm.k, gemm.n, gemm.batches);
  describe_matrix(&call->layouts[2], gemm.c, gemm.m, gemm.n, gemm.batches);
  choose_algorithm(*call, gemm, places);
  visit_dtype(gemm.accumulator, [&]<class T>(T) { new (&call->one) T(convert_element<T>(1)); });

  return {[call](Pointers x, void* workspace, CUstream stream) {
            auto& [a, b, c] = call->layouts;
            EINLOOM_CUBLAS(cublasLtMatmul, call->handle, &call->operation, &call->one, x[0], &a,
                           x[1], &b, &call->zero, x[2], &c, x[2], &c, &call->choice.algo,
                           call->choice.workspaceSize == 0 ? nullptr : workspace,
                           call->choice.workspaceSize, stream);
          },
          static_cast<Index>(call->choice.workspaceSize)};
}

}  // namespace einloom::cuda
