#include "gil.h"

#include <unistd.h>

#include "einloom/base/interpreter_lock.h"

namespace nb = nanobind;

namespace einloom::python {
namespace {

// Python's C functions throw nothing, so what is caught is the end of the thread.
template <class Call>
auto or_sleep_for_good(const Call& call) {
  try {
    return call();
  } catch (...) {
    for (;;) pause();
  }
}

}  // namespace

Unlocked::~Unlocked() {
  or_sleep_for_good([&] { PyEval_RestoreThread(state_); });
}

Locked::Locked() {
  // Late in the exit, the threads' states are gone.
  while (Py_IsInitialized() == 0 && gettid() != getpid()) pause();
  state_ = or_sleep_for_good(PyGILState_Ensure);
}

nb::object call_python(nb::handle function, const nb::tuple& arguments) {
  PyObject* const result =
      or_sleep_for_good([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

void share_gil_with_library() {
  interpreter_lock.holding = [](FunctionRef<void()> work) {
    const Locked locked;
    work();
  };
  interpreter_lock.releasing = [](FunctionRef<void()> work) {
    const Locked locked;
    const Unlocked unlocked;
    work();
  };
}

}  // namespace einloom::python
