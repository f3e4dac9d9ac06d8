#pragma once

// NVIDIA's libraries are loaded when they are first used. So a program starts quickly, runs where
// they aren't installed, and needs only those that its operations do.

#include <cuda.h>

#include <stdexcept>

namespace einloom::cuda {

enum class Library { Driver, Nvrtc, Cublas, Cufft, Cudnn, Nccl };

/// Null if it can't be loaded.
void* find_library(Library library);
/// Throws OSError if it can't be loaded.
void* symbol(Library library, const char* name);

/// Throws MemoryError or std::runtime_error unless `result` is a success.
void check(CUresult result, const char* function);

/// A library has no kernel for the work, which must be planned again without it.
class Declined : public std::runtime_error {
 public:
  Declined(Library library, const std::string& reason)
      : std::runtime_error(reason), library(library) {}
  Library library;
};

}  // namespace einloom::cuda

// The headers rename functions to their latest versions, so the name is expanded before it is
// quoted.
#define EINLOOM_CUDA_QUOTED(name) #name
#define EINLOOM_CUDA_SYMBOL(library, name)                                \
  [] {                                                                    \
    static const auto address = reinterpret_cast<decltype(&(name))>(      \
        cuda::symbol(cuda::Library::library, EINLOOM_CUDA_QUOTED(name))); \
    return address;                                                       \
  }()

#define EINLOOM_DRIVER(function, ...) \
  cuda::check(EINLOOM_CUDA_SYMBOL(Driver, function)(__VA_ARGS__), #function)
