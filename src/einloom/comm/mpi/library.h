#pragma once

// Internal: the MPI library, which is loaded when it is first used. Programs don't link to it, so
// they start quickly, and run where it isn't installed.

#include <mpi.h>

namespace einloom::mpi {

/// Throws OSError if the library can't be loaded.
void* symbol(const char* name);

/// Ends the job unless `code` is MPI_SUCCESS: after an error, MPI's state is undefined.
void check(int code, const char* function);

}  // namespace einloom::mpi

/// The address of one of the library's symbols, which is looked up once.
#define EINLOOM_MPI_SYMBOL(name)                                                         \
  [] {                                                                                   \
    static const auto address = reinterpret_cast<decltype(&(name))>(mpi::symbol(#name)); \
    return address;                                                                      \
  }()

#define EINLOOM_MPI(function, ...) mpi::check(EINLOOM_MPI_SYMBOL(function)(__VA_ARGS__), #function)

// Open MPI's constants, such as MPI_COMM_WORLD, are addresses in the library. MPICH's are numbers.
#ifdef OMPI_PREDEFINED_GLOBAL
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) reinterpret_cast<type>(EINLOOM_MPI_SYMBOL(global))
#endif
