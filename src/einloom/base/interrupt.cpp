#include "einloom/base/interrupt.h"

#include <ctime>
#include <utility>

namespace einloom {
namespace {

// Prompt to a person, and rare enough that waiting for Python's lock costs little.
constexpr std::int64_t kMillisecondsBetweenChecks = 100;

thread_local InterruptScope* innermost_scope = nullptr;

// The coarse clock reads no hardware counter.
std::int64_t milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

}  // namespace

InterruptScope::InterruptScope(void (*check)())
    : check_(check),
      outer_(std::exchange(innermost_scope, this)),
      thread_(static_cast<const void*>(&innermost_scope)),
      next_check_(milliseconds() + kMillisecondsBetweenChecks) {}

InterruptScope::~InterruptScope() { innermost_scope = outer_; }

InterruptScope* InterruptScope::current() { return innermost_scope; }

InterruptScope::Helper::Helper(InterruptScope* scope)
    : outer_(std::exchange(innermost_scope, scope)) {}

InterruptScope::Helper::~Helper() { innermost_scope = outer_; }

void check_interrupt() {
  InterruptScope* scope = innermost_scope;
  if (scope == nullptr || scope->check_ == nullptr) return;
  if (scope->has_fired_) std::rethrow_exception(scope->reason_);
  if (scope->thread_ != static_cast<const void*>(&innermost_scope)) return;
  if (milliseconds() < scope->next_check_) return;
  try {
    scope->check_();
  } catch (...) {
    scope->reason_ = std::current_exception();
    scope->has_fired_ = true;
    throw;
  }
  scope->next_check_ = milliseconds() + kMillisecondsBetweenChecks;
}

}  // namespace einloom
