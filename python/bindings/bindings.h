#pragma once

// One function per binding file. module.cpp calls them in this order, in which each finds the
// classes that it needs.

#include <nanobind/nanobind.h>

namespace einloom::python {

void bind_shapes(nanobind::module_& module);
void bind_graph(nanobind::module_& module);
void bind_einsum(nanobind::module_& module);
void bind_tensor_einsum(nanobind::module_& module);
void bind_files(nanobind::module_& module);
void bind_elementwise(nanobind::module_& module);
void bind_operations(nanobind::module_& module);
void bind_sequences(nanobind::module_& module);
void bind_variables(nanobind::module_& module);
void bind_layers(nanobind::module_& module);
void bind_optimizers(nanobind::module_& module);
void bind_transformer(nanobind::module_& module);
void bind_attention(nanobind::module_& module);
void bind_auto_layout(nanobind::module_& module);
void bind_runtime(nanobind::module_& module);
void bind_ranks(nanobind::module_& module);
void bind_control(nanobind::module_& module);
void bind_models(nanobind::module_& module);
void bind_signals(nanobind::module_& module);

}  // namespace einloom::python
