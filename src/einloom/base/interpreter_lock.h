#pragma once

// The lock of an interpreter that calls Einloom, such as Python's. It guards the graphs, which its
// threads share, and its callbacks need it. A C++ program has none.

#include "einloom/base/function_ref.h"

namespace einloom {

/// Each of these runs its work, whether or not this thread has the lock now.
struct InterpreterLock {
  void (*holding)(FunctionRef<void()> work) = [](FunctionRef<void()> work) { work(); };
  void (*releasing)(FunctionRef<void()> work) = [](FunctionRef<void()> work) { work(); };
};

/// The bindings set it once, before any other call.
inline constinit InterpreterLock interpreter_lock;

}  // namespace einloom
