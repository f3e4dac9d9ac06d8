// The pool is oneTBB's. It starts work about as fast as OpenMP (1.3 µs against 0.7), but its idle
// threads sleep after 0.2 ms instead of 10, and a caller never waits for a thread that another
// process has pushed off its core.

#include "einloom/backend/cpu/threads.h"

#include <pthread.h>
#include <sched.h>
#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "einloom/backend/cpu/placement.h"
#include "einloom/base/box.h"
#include "einloom/base/fail.h"
#include "einloom/base/interrupt.h"
#include "einloom/base/launcher.h"
#include "einloom/base/memory.h"
#include "einloom/base/sanitizers.h"
#include "einloom/base/system_limits.h"

namespace einloom::cpu {
namespace {

constexpr int kMaxThreads = 1024;
// Spare tasks let a thread that finishes early help the others.
constexpr Index kTasksPerThread = 4;

std::optional<int> parse_count(std::string_view text) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc{} || end != text.end() || count < 1) return std::nullopt;
  return count;
}

std::atomic<int> pool_size = 0;  // Zero until first needed.
std::atomic<bool> lost_workers = false;
thread_local bool inside_task = false;

// Each calling thread has its own arena, so that while it waits it runs no other caller's tasks.
struct Team {
  explicit Team(int size) : size(size), arena(size), cursors(size) {
    if (size > tbb::info::default_concurrency()) {
      more_threads_than_cores.emplace(tbb::global_control::max_allowed_parallelism, size);
    }
  }

  struct alignas(kAlignment) Cursor {
    std::atomic<Index> next;
  };

  int size;
  std::optional<tbb::global_control> more_threads_than_cores;
  tbb::task_arena arena;
  std::vector<Cursor> cursors;
};

// A plain pointer, because a forked child must be able to abandon a team without ending it.
thread_local struct TeamSlot {
  ~TeamSlot() {
    if (!lost_workers) delete team;
  }
  Team* team = nullptr;
} slot;

// A child inherits no threads. So the workers are ended before a fork, and both processes start
// new ones on demand. If another caller keeps them alive, the child computes on one thread.
void prepare_for_forks() {
  // Ending workers frees their buffers, so the block cache must lock itself after that. Its fork
  // handler runs later if it is registered earlier, which its first use does.
  cached_bytes();
  static thread_local bool workers_ended = false;
  pthread_atfork(
      [] {
        workers_ended = false;
        if (lost_workers || inside_task) return;
        delete std::exchange(slot.team, nullptr);
        tbb::task_scheduler_handle scheduler{tbb::attach{}};
        workers_ended = tbb::finalize(scheduler, std::nothrow);
      },
      nullptr, [] { lost_workers = !workers_ended; });
}

Team& team_of(int size) {
  if (slot.team == nullptr || slot.team->size != size) {
    static std::once_flag once;
    std::call_once(once, prepare_for_forks);
    delete std::exchange(slot.team, nullptr);
    slot.team = new Team(size);
  }
  return *slot.team;
}

struct TaskScope {
  TaskScope() { inside_task = true; }
  ~TaskScope() { inside_task = false; }
};

}  // namespace

int default_thread_count() {
  const char* text = std::getenv("EINLOOM_NUM_THREADS");
  if (text != nullptr && *text != '\0') {
    const std::optional<int> count = parse_count(text);
    if (count && *count <= kMaxThreads) return *count;
    fail("EINLOOM_NUM_THREADS must be a number from 1 to {}, not \"{}\".", kMaxThreads, text);
  }
  const Index online = sysconf(_SC_NPROCESSORS_ONLN);
  const Index share = std::min(online, cpu_limit().value_or(online)) / ranks_on_this_host();
  cpu_set_t mask;
  const Index allowed = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : online;
  return static_cast<int>(std::clamp<Index>(std::min(share, allowed), 1, kMaxThreads));
}

void set_thread_count(int count) {
  if (count < 1 || count > kMaxThreads) {
    fail("the number of threads must be from 1 to {}, not {}.", kMaxThreads, count);
  }
  pool_size = count;
}

int thread_count() {
  if (inside_task || lost_workers) return 1;
  if (pool_size == 0) pool_size = default_thread_count();
  return pool_size;
}

void parallel_ranges(Index count, Index most_tasks, FunctionRef<void(Index, Index)> run) {
  const Index threads = most_tasks > 1 ? thread_count() : 1;
  if (threads == 1) return run(0, count);
  const Index tasks = most_tasks <= threads
                          ? most_tasks
                          : std::min(most_tasks / threads, kTasksPerThread) * threads;
  parallel_for(tasks, [&](Index task) {
    const auto [begin, end] = split_interval({0, count}, tasks, task);
    run(begin, end);
  });
}

void parallel_for(Index count, FunctionRef<void(Index)> task) {
  const int threads = count > 1 ? thread_count() : 1;
  if (threads == 1) {
    for (Index i = 0; i < count; ++i) task(i);
    return;
  }
  Team& team = team_of(threads);
  keep_workers_off_this_core();
  const int shares = static_cast<int>(std::min<Index>(threads, count));
  const auto start_of = [&](int share) { return split_interval({0, count}, shares, share).begin; };
  for (int share = 0; share < shares; ++share) {
    team.cursors[share].next.store(start_of(share), std::memory_order_relaxed);
  }
  InterruptScope* const interrupts = InterruptScope::current();
  ForkJoin order;
  const auto work = [&](int own) {
    const ForkJoin::Task ordered(order);
    const InterruptScope::Helper helper(interrupts);
    if (slot.team == nullptr) enlist_worker();
    const TaskScope scope;
    if (count == shares) return task(own);
    for (int step = 0; step < shares; ++step) {
      const int share = (own + step) % shares;
      const Index end = start_of(share + 1);
      std::atomic<Index>& next = team.cursors[share].next;
      for (Index i = next++; i < end; i = next++) task(i);
    }
  };
  team.arena.execute([&] { tbb::parallel_for(0, shares, work, tbb::static_partitioner()); });
}

}  // namespace einloom::cpu
