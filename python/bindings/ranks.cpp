#include "ranks.h"

#include <optional>
#include <utility>

#include "bindings.h"
#include "einloom/base/fail.h"
#include "einloom/program/communicator.h"

namespace nb = nanobind;

namespace einloom::python {
namespace {

// Only SIGINT: the handlers of other signals, which may well save the runtime, wait for the call.
void check_for_ctrl_c() {
  const Locked locked;
  if (PyOS_InterruptOccurred() == 0) return;
  PyErr_SetInterrupt();
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// Before it exits, Python waits for its threads, and mpi4py waits for the other ranks.
void end_job_on_uncaught_exception(const std::shared_ptr<Communicator>& communicator) {
  static bool is_installed = false;
  if (communicator->size() == 1 || std::exchange(is_installed, true)) return;
  const nb::module_ sys = nb::module_::import_("sys");
  const nb::object show = sys.attr("excepthook");
  sys.attr("excepthook") = nb::cpp_function([show, communicator](const nb::args& exception) {
    show(*exception);
    for (const char* stream : {"stdout", "stderr"}) {
      Py_XDECREF(PyObject_CallMethod(PySys_GetObject(stream), "flush", nullptr));
      PyErr_Clear();
    }
    communicator->abort(nb::repr(exception[1]).c_str());
  });
}

}  // namespace

LongCall::LongCall() : interrupts_(check_for_ctrl_c) {}

std::shared_ptr<Communicator> to_communicator(nb::handle object) {
  if (nb::isinstance<nb::str>(object) && object.equal(nb::str("local")))
    return local_communicator();
  std::optional<int> handle;
  if (nb::hasattr(object, "Get_rank") && nb::hasattr(object, "py2f")) {
    handle = nb::cast<int>(object.attr("py2f")());
  } else if (!object.is_none()) {
    fail<TypeError>(R"(a communicator is None, "local" or one of mpi4py, not {})",
                    nb::repr(object).c_str());
  }
  std::shared_ptr<Communicator> communicator;
  {
    const Unlocked unlocked;
    communicator = handle ? mpi_communicator(*handle) : world_communicator();
  }
  end_job_on_uncaught_exception(communicator);
  return communicator;
}

void bind_ranks(nb::module_& module) {
  module.def(
      "rank", [] { return to_communicator(nb::none())->rank(); },
      "This process's number among those that mpirun or srun started, or else 0.");
  module.def(
      "rank_count", [] { return to_communicator(nb::none())->size(); },
      "How many processes mpirun or srun started, or else 1.");
}

}  // namespace einloom::python
