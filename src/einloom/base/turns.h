#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "einloom/base/error.h"

namespace einloom {

/// A mutex for calls that may run users' code. A thread that comes back for it gets an error, where
/// a plain mutex would hang.
class Turns {
 public:
  void lock() {
    if (holder_ == std::this_thread::get_id()) {
      throw ValueError("a callback or a signal handler can't use a runtime that is running it");
    }
    mutex_.lock();
    holder_ = std::this_thread::get_id();
  }
  void unlock() {
    holder_ = std::thread::id();
    mutex_.unlock();
  }

 private:
  std::mutex mutex_;
  std::atomic<std::thread::id> holder_;
};

}  // namespace einloom
