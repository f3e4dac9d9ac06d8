#pragma once

// Internal: tells the sanitizers what they can't see. In other builds these do nothing.

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif
#ifdef EINLOOM_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace einloom {

#ifdef __SANITIZE_ADDRESS__
inline void forbid_access(void* data, std::size_t bytes) {
  __asan_poison_memory_region(data, bytes);
}
inline void allow_access(void* data, std::size_t bytes) {
  __asan_unpoison_memory_region(data, bytes);
}
#else
inline void forbid_access(void* /*data*/, std::size_t /*bytes*/) {}
inline void allow_access(void* /*data*/, std::size_t /*bytes*/) {}
#endif

/// The ordering that a thread pool gives: tasks start after their caller's earlier work, and end
/// before its later work. Tasks stay unordered among themselves.
class ForkJoin {
 public:
  /// Lives in the caller while the pool runs its tasks.
  ForkJoin() { release(&fork_); }
  ~ForkJoin() { acquire(&join_); }

  /// Lives in a task.
  struct Task {
    explicit Task(ForkJoin& parent) : parent(parent) { acquire(&parent.fork_); }
    ~Task() { release(&parent.join_); }
    ForkJoin& parent;
  };

 private:
#ifdef EINLOOM_THREAD_SANITIZER
  static void release(void* token) { __tsan_release(token); }
  static void acquire(void* token) { __tsan_acquire(token); }
#else
  static void release(void* /*token*/) {}
  static void acquire(void* /*token*/) {}
#endif

  char fork_ = 0;
  char join_ = 0;
};

}  // namespace einloom
