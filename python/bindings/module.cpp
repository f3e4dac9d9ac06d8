#include <nanobind/nanobind.h>

#include "array_caster.h"
#include "bindings.h"
#include "einloom/base/error.h"
#include "einloom/base/interrupt.h"
#include "gil.h"

namespace nb = nanobind;

namespace {

// A message may quote a path that isn't UTF-8.
void set_error(PyObject* type, const char* message) { PyErr_Format(type, "%s", message); }

// MemoryError derives from a standard exception that nanobind translates itself.
void translate_exception(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const einloom::ValueError& error) {
    set_error(PyExc_ValueError, error.what());
  } catch (const einloom::TypeError& error) {
    set_error(PyExc_TypeError, error.what());
  } catch (const einloom::OSError& error) {
    set_error(PyExc_OSError, error.what());
  } catch (const einloom::Interrupted& error) {
    PyOS_InterruptOccurred();  // The same Ctrl-C may have reached this rank too.
    PyErr_SetString(PyExc_KeyboardInterrupt, error.what());
  }
}

}  // namespace

NB_MODULE(_core, module) {
  module.doc() = "Graphs, their operations, runtimes, and einsum on arrays.";
  nb::register_exception_translator(translate_exception);
  einloom::python::share_gil_with_library();
  einloom::python::import_numpy();
  einloom::python::bind_shapes(module);
  einloom::python::bind_graph(module);
  einloom::python::bind_einsum(module);
  einloom::python::bind_tensor_einsum(module);
  einloom::python::bind_files(module);
  einloom::python::bind_elementwise(module);
  einloom::python::bind_operations(module);
  einloom::python::bind_sequences(module);
  einloom::python::bind_variables(module);
  einloom::python::bind_layers(module);
  einloom::python::bind_optimizers(module);
  einloom::python::bind_transformer(module);
  einloom::python::bind_attention(module);
  einloom::python::bind_auto_layout(module);
  einloom::python::bind_runtime(module);
  einloom::python::bind_ranks(module);
  einloom::python::bind_control(module);
  einloom::python::bind_models(module);
  einloom::python::bind_signals(module);
}
