#pragma once

#include <cstddef>

#include "einloom/base/extents.h"
#include "einloom/base/function_ref.h"

namespace einloom::cpu {

/// EINLOOM_NUM_THREADS if that is set. Otherwise the processors that the affinity mask and the
/// control group's quota allow, but no more than this MPI rank's share of its host.
int default_thread_count();

/// Replaces default_thread_count() as the size of the pool. Throws ValueError outside 1 to 1024.
void set_thread_count(int count);

/// How many threads a parallel_for started here would use: 1 inside a task that has siblings.
int thread_count();

/// Runs task(0) … task(count - 1), and returns when all have finished. A single task, and any call
/// from inside a task, runs on the calling thread. If tasks throw, one exception is rethrown here.
/// Each thread starts on the same run of consecutive tasks every time, and then helps the others.
/// Tasks must not wait for each other.
void parallel_for(Index count, FunctionRef<void(Index)> task);

/// Calls `run(begin, end)` for ranges that cover `count` items: at most `most_tasks`, and a few for
/// each thread.
void parallel_ranges(Index count, Index most_tasks, FunctionRef<void(Index, Index)> run);

}  // namespace einloom::cpu
