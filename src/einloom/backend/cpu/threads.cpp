#include "einloom/backend/cpu/threads.h"

#include <omp.h>

#include <exception>

namespace einloom::cpu {

int thread_count() { return omp_in_parallel() != 0 ? 1 : omp_get_max_threads(); }

void parallel_for(Index count, FunctionRef<void(Index)> task) {
  std::exception_ptr failure;
#pragma omp parallel for schedule(static) if (count > 1 && thread_count() > 1)
  for (Index i = 0; i < count; ++i) {
    try {
      task(i);
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace einloom::cpu
