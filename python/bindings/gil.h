#pragma once

// Letting go of Python's lock, and taking it back.
//
// Once the interpreter is exiting, Python ends any daemon thread that asks for the lock by
// unwinding its stack, which C++ doesn't survive. These put such a thread to sleep for good
// instead, as Python itself does from version 3.14 on.

#include <nanobind/nanobind.h>

namespace einloom::python {

/// While one exists, other threads may run Python.
class Unlocked {
 public:
  Unlocked() : state_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* state_;
};

/// While one exists, this thread has the lock.
class Locked {
 public:
  Locked();
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

/// `function(*arguments)`, during which Python may let go of the lock.
nanobind::object call_python(nanobind::handle function, const nanobind::tuple& arguments);

/// Makes it the library's `interpreter_lock`.
void share_gil_with_library();

}  // namespace einloom::python
