#include "einloom/base/turns.h"

#include <pthread.h>

#include <chrono>

#include "einloom/base/fail.h"
#include "einloom/base/interpreter_lock.h"
#include "einloom/base/interrupt.h"

namespace einloom {
namespace {

// As prompt as a person needs Ctrl-C to be.
constexpr std::chrono::milliseconds kWaitBetweenLooks{100};

// How many forks lie between the first process and this one. Unlike getpid, it is no system call.
int fork_count() {
  static int count = 0;
  [[maybe_unused]] static const int status = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

}  // namespace

void Turns::lock() {
  if (!mutex_.try_lock()) wait();
  forks_when_taken_ = fork_count();
  holder_ = std::this_thread::get_id();
}

void Turns::unlock() {
  holder_ = std::thread::id();
  mutex_.unlock();
}

void Turns::wait() {
  if (holder_ == std::this_thread::get_id()) {
    fail("a callback or a signal handler can't use a runtime that is running it");
  }
  interpreter_lock.releasing([&] {
    while (!mutex_.try_lock_until(std::chrono::system_clock::now() + kWaitBetweenLooks)) {
      check_interrupt();
      if (forks_when_taken_ == fork_count()) continue;
      fail("another thread was using this runtime when the process forked. Make a new Runtime.");
    }
  });
}

}  // namespace einloom
