#pragma once

#include <atomic>
#include <mutex>
#include <thread>

namespace einloom {

/// A mutex for calls that may run users' code. It throws ValueError where a plain mutex would hang:
/// in a thread that comes back for it, and in a forked child that lacks the thread that held it.
/// A thread that waits lets go of the interpreter's lock, and can be interrupted.
class Turns {
 public:
  void lock();
  void unlock();

 private:
  void wait();

  std::timed_mutex mutex_;
  std::atomic<std::thread::id> holder_;
  std::atomic<int> forks_when_taken_ = 0;
};

}  // namespace einloom
