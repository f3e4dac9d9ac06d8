#include "einloom/comm/mpi/library.h"

#include <dlfcn.h>

#include <array>
#include <cstdio>

#include "einloom/base/fail.h"

namespace einloom::mpi {

void* symbol(const char* name) {
  // Open MPI's plug-ins need its symbols to be global.
  [[maybe_unused]] static const void* const library = [] {
    const void* handle = dlopen(EINLOOM_MPI_LIBRARY, RTLD_NOW | RTLD_GLOBAL);
    if (handle == nullptr) {
      fail<OSError>("cannot load the MPI library that Einloom was built with: {}", dlerror());
    }
    return handle;
  }();
  // A program that links to MPI has its own copies of the constants, and those are the ones in use.
  void* address = dlsym(RTLD_DEFAULT, name);
  if (address == nullptr) fail<OSError>("{} has no {}", EINLOOM_MPI_LIBRARY, name);
  return address;
}

void check(int code, const char* function) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  EINLOOM_MPI_SYMBOL(MPI_Error_string)(code, text.data(), &length);
  std::fprintf(stderr, "einloom: %s failed: %s\n", function, text.data());
  EINLOOM_MPI_SYMBOL(MPI_Abort)(MPI_COMM_WORLD, 1);
}

}  // namespace einloom::mpi
