#include "einloom/backend/cpu/placement.h"

#include <pthread.h>
#include <sched.h>

#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace einloom::cpu {
namespace {

struct Workers {
  // Never destroyed: workers may end while the process exits.
  static Workers& instance() {
    static auto* const workers = new Workers;
    return *workers;
  }

  // If the system refuses, the worker merely stays where it may run now.
  void place(pthread_t thread) const {
    if (cores) pthread_setaffinity_np(thread, sizeof *cores, &*cores);
  }

  std::mutex mutex;
  std::vector<pthread_t> threads;
  std::optional<cpu_set_t> cores;
};

struct Enlistment {
  Enlistment() {
    const std::scoped_lock lock(workers.mutex);
    workers.threads.push_back(pthread_self());
    workers.place(pthread_self());
  }
  ~Enlistment() {
    const std::scoped_lock lock(workers.mutex);
    std::erase(workers.threads, pthread_self());
  }

  Workers& workers = Workers::instance();
};

}  // namespace

void keep_workers_off_this_core() {
  thread_local int last_core = -1;
  const int core = sched_getcpu();
  if (core == std::exchange(last_core, core) || core < 0) return;
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return;
  CPU_CLR(core, &cores);
  if (CPU_COUNT(&cores) == 0) return;

  Workers& workers = Workers::instance();
  const std::scoped_lock lock(workers.mutex);
  workers.cores = cores;
  for (const pthread_t thread : workers.threads) workers.place(thread);
}

void enlist_worker() { thread_local const Enlistment enlistment; }

}  // namespace einloom::cpu
