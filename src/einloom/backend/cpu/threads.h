#pragma once

#include <cstddef>

#include "einloom/base/extents.h"
#include "einloom/base/function_ref.h"

namespace einloom::cpu {

/// How many threads a parallel_for started here would use: 1 inside a task.
int thread_count();

/// Runs task(0) … task(count - 1), and returns when all have finished. A single task, and any call
/// from inside a task, runs on the calling thread. If tasks throw, one exception is rethrown here.
void parallel_for(Index count, FunctionRef<void(Index)> task);

}  // namespace einloom::cpu
