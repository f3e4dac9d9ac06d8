#include "runtime.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>

#include <chrono>

#include "auto_layout.h"
#include "bindings.h"
#include "einloom/backend/cpu/instruction_set.h"
#include "einloom/base/fail.h"
#include "einloom/ir/graph_data.h"
#include "graph_casters.h"
#include "kept_function.h"
#include "ranks.h"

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

// The program refers to its runtime, which answers for both to the collector: see kept_function.h.
nb::typed<nb::object, CompiledProgram> compile(nb::pointer_and_handle<Runtime> runtime,
                                               const std::vector<Tensor>& outputs,
                                               nb::handle updates,
                                               const std::vector<Tensor>& local) {
  nb::object program = nb::cast(runtime.p->compile(outputs, to_updates(updates), local));
  program.attr("_runtime") = runtime.h;
  return program;
}

std::vector<Array> call(const CompiledProgram& program, const nb::kwargs& arguments) {
  const Feeds feeds = to_feeds(arguments);
  const CompiledProgram lowered = program.lowered();  // Reading the graph needs the GIL.
  const LongCall long_call;
  return lowered(feeds);
}

std::vector<Array> run(const Runtime& runtime, const std::vector<Tensor>& outputs,
                       nb::object updates, const nb::kwargs& feeds) {
  if (updates.is_none() && !runtime.graph().data().placeholders.contains("updates")) {
    updates = feeds.attr("pop")("updates", nb::none());
  }
  return call(runtime.compile(outputs, to_updates(updates)), feeds);
}

double seconds_per_call(const CompiledProgram& program, Index calls, const nb::kwargs& arguments) {
  if (calls < 1) fail("seconds_per_call: the number of calls is {}, but must be positive", calls);
  const Feeds feeds = to_feeds(arguments);
  const CompiledProgram lowered = program.lowered();
  const LongCall long_call;
  const auto start = std::chrono::steady_clock::now();
  for (Index i = 0; i < calls; ++i) lowered(feeds);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
         static_cast<double>(calls);
}

// None stands for all. A dict gives the names that the variables have in the file.
VariableSet select_variables(const Runtime& runtime, nb::handle variables) {
  if (variables.is_none()) return runtime.variables();
  std::map<std::string, Tensor> named;
  if (std::vector<Tensor> listed; nb::try_cast(variables, listed)) {
    for (const Tensor& tensor : listed) named.emplace(stored_variable(tensor).name(), tensor);
  } else if (!nb::try_cast(variables, named)) {
    fail<TypeError>("variables must be a list of variables, or a dict of them by name");
  }
  return runtime.variables(named);
}

template <auto method, class... Options>
void use_file(const Runtime& runtime, const io::Path& path, nb::handle variables,
              const Options&... options) {
  const VariableSet selected = select_variables(runtime, variables);
  const LongCall long_call;
  (selected.*method)(path, options...);
}

nb::tuple local_slices(const Runtime& runtime, const Tensor& tensor) {
  nb::list slices;
  for (const auto [begin, end] : runtime.local_box(tensor)) slices.append(nb::slice(begin, end));
  return nb::tuple(slices);
}

}  // namespace

Feeds to_feeds(const nb::kwargs& arguments) {
  Feeds feeds;
  for (const auto [name, array] : arguments) feeds.emplace(text_of(name), to_array(array));
  return feeds;
}

std::vector<Update> to_updates(nb::handle object) {
  std::vector<Update> updates;
  collect_updates(object, updates);
  return updates;
}

void bind_runtime(nb::module_& module) {
  module.def("instruction_set", cpu::instruction_set, "The vector instructions that kernels use.");

  nb::class_<CompiledProgram>(module, "CompiledProgram", "A program that is ready to call.",
                              nb::dynamic_attr())
      .def("__call__", call, "feeds"_a,
           "Takes arrays by placeholder name, returns the outputs, and applies the updates.")
      .def("seconds_per_call", seconds_per_call, nb::arg(), "feeds"_a,
           "Makes a number of calls from a loop in C++, and returns their mean time.")
      .def("explain", &CompiledProgram::explanation,
           "The layouts, collectives, peak memory and predicted time. Nothing runs.")
      .def("listing", &CompiledProgram::listing, "This process's instructions, one to a line.")
      .def_prop_ro(
          "predicted_bytes", &CompiledProgram::predicted_bytes,
          "What all the processors send each other in a call. A while loop counts one step.");

  nb::class_<MeshOptions>(module, "MeshOptions", "The shape, layout and processors of one mesh.")
      .def(nb::init<Shape, LayoutRules, std::vector<int>, std::vector<std::string>>(),
           "mesh_shape"_a = "", "layout"_a = "", "processors"_a = std::vector<int>(),
           "split_variables_over"_a = nb::tuple());

  nb::class_<Runtime>(module, "Runtime", "Runs a graph on a mesh, and owns its variables' values.",
                      collectable_handle())
      .def(
          "__init__",
          [](Runtime* self, const Graph& graph, nb::handle mesh_shape,
             const std::optional<LayoutRules>& layout, std::uint64_t seed,
             const std::optional<std::string>& device,
             const std::map<std::string, MeshOptions>& meshes,
             const std::vector<std::string>& split_variables_over, nb::handle communicator,
             std::optional<double> memory_limit, const MachineArgument& machine,
             const std::optional<io::Path>& profile, std::string_view precision) {
            const bool is_count = PyIndex_Check(mesh_shape.ptr()) != 0;
            const Shape shape = is_count || mesh_shape.is_none() ? Shape() : to_shape(mesh_shape);
            std::optional<Index> count;
            if (is_count && !nb::try_cast(mesh_shape, count.emplace())) {
              fail("Runtime: a mesh can't have {} processors", nb::repr(mesh_shape).c_str());
            }
            new (self) Runtime(graph, {shape, layout.value_or(LayoutRules()), seed,
                                       device.value_or(""), meshes, split_variables_over,
                                       to_communicator(communicator), count, to_limit(memory_limit),
                                       to_machine(machine), profile, parse_precision(precision)});
          },
          "graph"_a, "mesh_shape"_a = nb::none(), "layout"_a = nb::none(), "seed"_a = 0,
          "device"_a = nb::none(), "meshes"_a = nb::dict(), "split_variables_over"_a = nb::tuple(),
          "communicator"_a = nb::none(), nb::kw_only(), "memory_limit"_a = nb::none(),
          "machine"_a = nb::none(), "profile"_a = nb::none(), "precision"_a = "highest")
      .def_prop_ro("mesh_shape", &Runtime::mesh_shape, "The shape of the mesh.")
      .def_prop_ro("layout", &Runtime::layout, "The layout rules.")
      .def("compile", compile, "outputs"_a, "updates"_a = nb::none(), "local"_a = nb::tuple(),
           R"(A program that returns `outputs`, computed from the variables before `updates`.

Feeds and outputs are whole arrays on every rank, except that for the placeholders and outputs in
`local` each rank has just its `local_slices`.)")
      .def("local_slices", local_slices, "tensor"_a,
           "The index of the part of a tensor that the layout gives this rank.")
      .def_prop_ro("allocated_bytes", &Runtime::allocated_bytes,
                   "The arena and the variables that this process has allocated so far.")
      .def_prop_ro(
          "bytes_sent", &Runtime::bytes_sent,
          "The tensor data that this rank has sent over the runtime's communicator so far.")
      .def("save", use_file<&VariableSet::save>, "directory"_a, "variables"_a = nb::none(),
           R"(Writes a checkpoint of the variables and the random state, atomically.

`variables` limits it to a list of them, or to a dict of them by the names to save them under.)")
      .def("restore", use_file<&VariableSet::restore>, "path"_a, "variables"_a = nb::none(),
           R"(Reads a checkpoint, or a plain safetensors file, by name. An error changes nothing.

`variables` limits it to a list of them, or to a dict of them by their names in the file.)")
      .def("export_safetensors", use_file<&VariableSet::export_safetensors, io::Metadata>, "path"_a,
           "variables"_a = nb::none(), "metadata"_a = nb::dict(),
           "Writes the variables, by default all but the optimizers' state, to one file.")
      .def("run", run, nb::arg(), nb::arg() = nb::none(), "feeds"_a,
           nb::sig(
               "def run(self, outputs: collections.abc.Sequence[einloom._core.Tensor], /, "
               "updates: object | None = None, **feeds) -> list[numpy.typing.NDArray[typing.Any]]"),
           R"(Compiles, unless it did lately, and calls.

If a placeholder is named "updates", that keyword feeds it, and the updates go by position.)");
}

}  // namespace einloom::python
