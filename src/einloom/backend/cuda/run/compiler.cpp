#include "einloom/backend/cuda/run/compiler.h"

#include <fmt/ranges.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <future>

#include "einloom/backend/cuda/run/kernel_cache.h"
#include "einloom/backend/cuda/run/libraries.h"
#include "einloom/base/fail.h"
#include "einloom/base/interrupt.h"

#define EINLOOM_NVRTC(function, ...) \
  check_nvrtc(EINLOOM_CUDA_SYMBOL(Nvrtc, function)(__VA_ARGS__), #function)

namespace einloom::cuda {
namespace {

// Without --fmad=false, a value would depend on which functions were fused. NVRTC's own cache skips
// only half of its work.
constexpr std::array kNvrtcOptions{"--std=c++20",        "--device-as-default-execution-space",
                                   "--fmad=false",       "--minimal",
                                   "--disable-warnings", "--no-cache"};

void check_nvrtc(nvrtcResult result, const char* function) {
  if (result == NVRTC_SUCCESS) return;
  fail<std::runtime_error>("{} failed: {}", function,
                           EINLOOM_CUDA_SYMBOL(Nvrtc, nvrtcGetErrorString)(result));
}

std::string compile_one(const Kernel& kernel, int capability) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto [name, text] : kernel_headers()) {
    names.push_back(name);
    texts.push_back(text);
  }
  nvrtcProgram program{};
  EINLOOM_NVRTC(nvrtcCreateProgram, &program, kernel.text().c_str(), "kernel.cu",
                static_cast<int>(names.size()), texts.data(), names.data());
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
      &program, EINLOOM_CUDA_SYMBOL(Nvrtc, nvrtcDestroyProgram));

  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", capability);
  std::vector<const char*> options(kNvrtcOptions.begin(), kNvrtcOptions.end());
  options.push_back(architecture.c_str());
  std::size_t size = 0;
  if (EINLOOM_CUDA_SYMBOL(Nvrtc, nvrtcCompileProgram)(program, static_cast<int>(options.size()),
                                                      options.data()) != NVRTC_SUCCESS) {
    EINLOOM_NVRTC(nvrtcGetProgramLogSize, program, &size);
    std::string log(size, '\0');
    EINLOOM_NVRTC(nvrtcGetProgramLog, program, log.data());
    fail<std::runtime_error>("NVRTC cannot compile {}:\n{}\n{}", kernel.name, log.c_str(),
                             kernel.source);
  }
  EINLOOM_NVRTC(nvrtcGetCUBINSize, program, &size);
  std::string code(size, '\0');
  EINLOOM_NVRTC(nvrtcGetCUBIN, program, code.data());
  return code;
}

}  // namespace

std::vector<std::string> compile(const std::vector<const Kernel*>& kernels, int capability) {
  std::vector<std::string> codes(kernels.size());
  if (kernels.empty()) return codes;
  int major = 0;
  int minor = 0;
  EINLOOM_NVRTC(nvrtcVersion, &major, &minor);
  std::string setting =
      fmt::format("{}.{} {} {}", major, minor, capability, fmt::join(kNvrtcOptions, " "));
  for (const KernelHeader& header : kernel_headers()) setting += header.text;

  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    try {
      for (std::size_t i = next++; i < kernels.size(); i = next++) {
        check_interrupt();
        codes[i] = cached_code(setting + kernels[i]->text(),
                               [&] { return compile_one(*kernels[i], capability); });
      }
    } catch (...) {
      next = kernels.size();
      throw;
    }
  };
  std::vector<std::future<void>> helpers(
      std::clamp<std::size_t>(std::thread::hardware_concurrency(), 1, kernels.size()) - 1);
  for (std::future<void>& helper : helpers) helper = std::async(std::launch::async, work);
  work();
  for (std::future<void>& helper : helpers) helper.get();
  return codes;
}

}  // namespace einloom::cuda
