#include "einloom/runtime/runtime.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>

#include "bindings.h"
#include "einloom/backend/cpu/instruction_set.h"
#include "einloom/base/fail.h"
#include "graph_casters.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

// Optimizers return lists of updates, which users put in a list beside single ones.
void collect_updates(nb::handle object, std::vector<Update>& updates, int depth = 0) {
  if (nb::isinstance<Update>(object)) {
    updates.push_back(nb::cast<Update>(object));
  } else if (depth < 2 && nb::isinstance<nb::iterable>(object) &&
             !nb::isinstance<nb::str>(object)) {
    for (const nb::handle entry : object) collect_updates(entry, updates, depth + 1);
  } else if (depth > 0 || !object.is_none()) {
    fail<TypeError>("updates come from assign or an optimizer, but one is a {}",
                    nb::inst_name(object).c_str());
  }
}

CompiledProgram compile(const Runtime& runtime, const std::vector<Tensor>& outputs,
                        nb::handle updates) {
  std::vector<Update> collected;
  collect_updates(updates, collected);
  return runtime.compile(outputs, collected);
}

std::vector<Array> call(const CompiledProgram& program, const nb::kwargs& arguments) {
  Feeds feeds;
  for (const auto [name, array] : arguments) feeds.emplace(nb::str(name).c_str(), to_array(array));
  const nb::gil_scoped_release release;
  return program(feeds);
}

}  // namespace

void bind_runtime(nb::module_& module) {
  module.def("instruction_set", cpu::instruction_set, "The vector instructions that kernels use.");

  nb::class_<CompiledProgram>(module, "CompiledProgram", "A program that is ready to call.")
      .def("__call__", call, "feeds"_a,
           "Takes whole arrays by placeholder name, returns the outputs, and applies the updates.")
      .def("explain", &CompiledProgram::explain,
           "The layouts, collectives, flops, bytes and peak memory. Nothing runs.")
      .def("listing", &CompiledProgram::listing, "This process's instructions, one to a line.");

  nb::class_<MeshOptions>(module, "MeshOptions", "The shape, layout and processors of one mesh.")
      .def(nb::init<Shape, LayoutRules, std::vector<int>, std::vector<std::string>>(),
           "mesh_shape"_a = "", "layout"_a = "", "processors"_a = std::vector<int>(),
           "split_variables_over"_a = nb::tuple());

  nb::class_<Runtime>(module, "Runtime", "Runs a graph on a mesh, and owns its variables' values.")
      .def(
          "__init__",
          [](Runtime* self, const Graph& graph, const std::optional<Shape>& mesh_shape,
             const std::optional<LayoutRules>& layout, std::uint64_t seed,
             const std::string& device, const std::map<std::string, MeshOptions>& meshes,
             const std::vector<std::string>& split_variables_over) {
            new (self) Runtime(graph, {mesh_shape.value_or(Shape()), layout.value_or(LayoutRules()),
                                       seed, device, meshes, split_variables_over});
          },
          "graph"_a, "mesh_shape"_a = nb::none(), "layout"_a = nb::none(), "seed"_a = 0,
          "device"_a = "cpu", "meshes"_a = nb::dict(), "split_variables_over"_a = nb::tuple())
      .def_prop_ro("mesh_shape", &Runtime::mesh_shape, "The shape of the mesh.")
      .def_prop_ro("layout", &Runtime::layout, "The layout rules.")
      .def("compile", compile, "outputs"_a, "updates"_a = nb::none(),
           "A program that returns `outputs`, computed from the variables before `updates`.")
      .def(
          "run",
          [](const Runtime& self, const std::vector<Tensor>& outputs, nb::handle updates,
             const nb::kwargs& feeds) { return call(compile(self, outputs, updates), feeds); },
          "outputs"_a, "updates"_a = nb::none(), "feeds"_a,
          "Compiles, unless it did lately, and calls.");
}

}  // namespace einloom::python
