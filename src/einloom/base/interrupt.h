#pragma once

// Stopping long work, as Ctrl-C does.

#include <atomic>
#include <cstdint>
#include <exception>
#include <stdexcept>

namespace einloom {

/// Becomes KeyboardInterrupt in Python.
class Interrupted : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// While one exists, long work that this thread starts calls `check` about ten times a second, on
/// this thread. To stop the work, `check` throws.
class InterruptScope {
 public:
  /// A null `check` shields the work from the scopes outside.
  explicit InterruptScope(void (*check)());
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

  /// This thread's innermost scope, or null.
  static InterruptScope* current();
  /// Whether `check` has thrown.
  bool has_fired() const { return has_fired_; }

  /// Lets a thread that helps with the work stop when the scope's own thread does.
  class Helper {
   public:
    explicit Helper(InterruptScope* scope);
    Helper(const Helper&) = delete;
    Helper& operator=(const Helper&) = delete;
    ~Helper();

   private:
    InterruptScope* outer_;
  };

 private:
  friend void check_interrupt();

  void (*check_)();
  InterruptScope* outer_;
  const void* thread_;
  std::int64_t next_check_;
  std::atomic<bool> has_fired_ = false;
  std::exception_ptr reason_;
};

/// Throws if the work is to stop. It takes a few nanoseconds.
void check_interrupt();

}  // namespace einloom
