#pragma once

// One function per binding file. module.cpp calls them in this order.

#include <nanobind/nanobind.h>

namespace einloom::python {

void bind_einsum(nanobind::module_& module);
void bind_files(nanobind::module_& module);

}  // namespace einloom::python
