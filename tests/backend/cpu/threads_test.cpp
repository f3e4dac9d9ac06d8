#include "einloom/backend/cpu/threads.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>
#include <vector>

#include "einloom/base/error.h"
#include "einloom/base/launcher.h"

namespace einloom::cpu {
namespace {

class Threads : public testing::Test {
  void SetUp() override { set_thread_count(3); }
  void TearDown() override { set_thread_count(default_thread_count()); }
};

bool runs_each_task_once(Index count) {
  std::vector<int> runs(count);
  parallel_for(count, [&](Index i) { ++runs[i]; });
  return runs == std::vector<int>(count, 1);
}

struct ScopedVariable {
  ScopedVariable(const char* name, const char* value) : name(name) { setenv(name, value, 1); }
  ~ScopedVariable() { unsetenv(name); }
  const char* name;
};

TEST_F(Threads, RunEachTaskOnce) {
  for (const Index count : {0, 1, 2, 3, 4, 1001}) EXPECT_TRUE(runs_each_task_once(count)) << count;
}

TEST_F(Threads, NestedCallsStayOnTheirThread) {
  parallel_for(4, [](Index) {
    EXPECT_EQ(thread_count(), 1);
    const auto outer = std::this_thread::get_id();
    parallel_for(4, [&](Index) { EXPECT_EQ(std::this_thread::get_id(), outer); });
  });
  EXPECT_EQ(thread_count(), 3);
}

TEST_F(Threads, PassOnAnException) {
  const auto task = [](Index i) {
    if (i == 7) throw ValueError("seven");
  };
  EXPECT_THROW(parallel_for(9, task), ValueError);
  EXPECT_EQ(thread_count(), 3);
  EXPECT_TRUE(runs_each_task_once(9));
}

TEST_F(Threads, ServeSeveralCallers) {
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int i = 0; i < 50; ++i) EXPECT_TRUE(runs_each_task_once(20));
    });
  }
}

#ifdef __SANITIZE_THREAD__
// The ordering that parallel_for declares to the sanitizer must not hide a race between tasks.
TEST_F(Threads, ARaceIsStillFound) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto race = [] {
    int shared = 0;
    for (int round = 0; round < 1000; ++round) {
      parallel_for(3, [&](Index) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
        ++shared;
      });
    }
  };
  EXPECT_DEATH(race(), "ThreadSanitizer: data race");
}
#endif

int threads_of_forked_child() {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(runs_each_task_once(100) ? thread_count() : 0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

TEST_F(Threads, SurviveFork) {
  ASSERT_TRUE(runs_each_task_once(100));
  EXPECT_EQ(threads_of_forked_child(), 3);
  EXPECT_TRUE(runs_each_task_once(100));
}

TEST_F(Threads, SurviveForkWhileAnotherThreadComputes) {
  ASSERT_TRUE(runs_each_task_once(100));
  const std::jthread other([](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(runs_each_task_once(100));
  });
  for (int i = 0; i < 10; ++i) EXPECT_GE(threads_of_forked_child(), 1);
}

TEST_F(Threads, FollowTheEnvironment) {
  {
    const ScopedVariable threads("EINLOOM_NUM_THREADS", "5");
    EXPECT_EQ(default_thread_count(), 5);
  }
  for (const char* bad : {"0", "-1", "two", "2x", "99999"}) {
    const ScopedVariable threads("EINLOOM_NUM_THREADS", bad);
    EXPECT_THROW(default_thread_count(), ValueError) << bad;
  }
  const ScopedVariable ranks("OMPI_COMM_WORLD_LOCAL_SIZE", "4096");
  EXPECT_EQ(default_thread_count(), 1);
}

TEST_F(Threads, ShareAHostWithTheOtherTasksOfSrun) {
  const ScopedVariable batch_script("SLURM_TASKS_PER_NODE", "4");
  EXPECT_EQ(ranks_on_this_host(), 1);
  const ScopedVariable tasks("SLURM_GTIDS", "9,10,11");
  const ScopedVariable own_task("SLURM_LOCALID", "2");
  EXPECT_EQ(ranks_on_this_host(), 3);
  EXPECT_EQ(place_on_host(), 2);
  EXPECT_LE(default_thread_count(), std::max(sysconf(_SC_NPROCESSORS_ONLN) / 3, 1L));
  const ScopedVariable mpirun_within("OMPI_COMM_WORLD_LOCAL_SIZE", "8");
  EXPECT_EQ(ranks_on_this_host(), 8);
}

TEST_F(Threads, FollowAffinity) {
  std::jthread([] {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(sched_getcpu(), &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof mask, &mask), 0);
    EXPECT_EQ(default_thread_count(), 1);
  }).join();
}

}  // namespace
}  // namespace einloom::cpu
