#pragma once

#include <nanobind/nanobind.h>

namespace einloom::python {

/// Needs the classes of the runtime and of the Transformer, so it comes after them.
void bind_models(nanobind::module_& module);

}  // namespace einloom::python
