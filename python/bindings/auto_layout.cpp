#include "auto_layout.h"

#include <nanobind/stl/pair.h>

#include "bindings.h"
#include "einloom/base/fail.h"
#include "einloom/runtime/measure.h"
#include "gil.h"
#include "runtime.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

using Tensors = std::vector<Tensor>;

search::Goal to_goal(const std::string& objective) {
  if (objective == "memory") return search::Goal::Memory;
  if (objective == "time") return search::Goal::Time;
  fail(R"(the objective is "memory" or "time", not "{}")", objective);
}

search::Choice checked(search::Choice choice) {
  const char* warning =
      "The layout search ran out of steps, so a better layout may exist. Pin some rules, or allow "
      "fewer mesh dimensions.";
  if (!choice.is_exact && PyErr_WarnEx(PyExc_RuntimeWarning, warning, 1) < 0) {
    throw nb::python_error();
  }
  return choice;
}

// Binds `function`, whose last parameter becomes the keywords that all three share.
template <class Result, class... Leading, class... Names>
void def_search(nb::module_& module, const char* name, const char* doc,
                Result (*function)(const search::Options&, Leading...), const Names&... names) {
  module.def(
      name,
      [function](Leading... leading, const std::string& objective,
                 std::optional<double> memory_limit, nb::handle updates, const LayoutRules& pinned,
                 const MachineArgument& machine, const std::vector<std::string>& storage) {
        search::Options options{
            to_goal(objective), to_limit(memory_limit), {}, pinned, to_machine(machine), storage};
        if (!updates.is_none()) options.updates = to_updates(updates);
        return function(options, leading...);
      },
      names..., nb::kw_only(), "objective"_a = "memory", "memory_limit"_a = nb::none(),
      "updates"_a = nb::none(), "pinned"_a = "", "machine"_a = nb::none(),
      "split_variables_over"_a = nb::tuple(), doc);
}

void bind_machine(nb::module_& module) {
  nb::class_<Machine>(module, "Machine", "The speeds of one processor, and of its links.")
      .def(
          "__init__",
          [](Machine* self, const nb::kwargs& fields) {
            const nb::object text = nb::module_::import_("json").attr("dumps")(fields);
            new (self) Machine(Machine::from_json(nb::cast<std::string>(text)));
          },
          "fields"_a, "From the fields of a machine's file; the others keep their defaults.")
      .def_static(
          "load", [](const std::filesystem::path& path) { return Machine::load(path); }, "path"_a,
          "From a JSON file.")
      .def_static("measure", measure_machine, nb::call_guard<Unlocked>(),
                  "Times this machine. Under MPI all ranks call it, and it times their link too.")
      .def("to_json", &Machine::to_json, "The text of its file.")
      .def("__repr__", &Machine::to_json);
}

}  // namespace

std::optional<Index> to_limit(std::optional<double> bytes) {
  if (!bytes) return std::nullopt;
  if (!(*bytes >= 0)) fail("memory_limit is {}, but must be a number of bytes", *bytes);
  return static_cast<Index>(std::min(*bytes, 9e18));
}

std::optional<Machine> to_machine(const MachineArgument& machine) {
  if (!machine) return std::nullopt;
  const auto* path = std::get_if<std::filesystem::path>(&*machine);
  return path != nullptr ? Machine::load(*path) : std::get<Machine>(*machine);
}

nb::object from_explanation(const Explanation& explanation) {
  nb::object result =
      nb::module_::import_("einloom._explanation").attr("Explanation")(to_string(explanation));
  result.attr("html") = to_html(explanation);
  result.attr("seconds") = explanation.seconds();
  result.attr("flops") = explanation.flops;
  result.attr("received_bytes") = explanation.received_bytes;
  result.attr("peak_bytes") = explanation.peak_bytes();
  result.attr("variable_bytes") = explanation.variable_bytes;
  result.attr("arena_bytes") = explanation.arena_bytes;
  return result;
}

void bind_auto_layout(nb::module_& module) {
  nb::module_ submodule = module.def_submodule("auto", "Chooses layouts and mesh shapes.");
  bind_machine(submodule);
  // To some callers the limit is a wrong value, and to others the machine is too small.
  const nb::exception<search::NoLayoutFits> no_layout_fits(
      submodule, "NoLayoutFits",
      nb::make_tuple(nb::handle(PyExc_MemoryError), nb::handle(PyExc_ValueError)));
  no_layout_fits.attr("__doc__") = "Every layout needs more memory than the limit.";

  def_search(
      submodule, "layout",
      "The layout with the least peak memory, as in Mesh TensorFlow, or the least predicted time.",
      +[](const search::Options& options, const Graph& graph, const Shape& mesh_shape,
          const Tensors& outputs) {
        return checked(search::layout(graph, mesh_shape, outputs, options)).layout;
      },
      "graph"_a, "mesh_shape"_a, "outputs"_a = nb::tuple());
  def_search(
      submodule, "layout_and_mesh_shape",
      "As `layout`, over the shapes of a number of processors, with dimensions mesh_0, mesh_1, ...",
      +[](const search::Options& given, const Graph& graph, Index count, const Tensors& outputs,
          std::optional<int> most_dimensions) {
        search::Options options = given;
        options.max_mesh_shape_dimensions = most_dimensions;
        const auto choice = search::layout_and_mesh_shape(graph, count, outputs, options);
        return std::pair(checked(choice).layout, choice.mesh_shape);
      },
      "graph"_a, "num_machines"_a, "outputs"_a = nb::tuple(),
      "max_mesh_shape_dimensions"_a.none() = 2);
  submodule.def(
      "explain",
      [](const Graph& graph, const Shape& mesh_shape, const LayoutRules& layout,
         const Tensors& outputs, nb::handle updates, std::optional<double> memory_limit,
         const MachineArgument& machine, const std::vector<std::string>& storage,
         int other_layouts) {
        search::Options options{.memory_limit = to_limit(memory_limit),
                                .machine = to_machine(machine),
                                .split_variables_over = storage,
                                .other_layouts = other_layouts};
        if (!updates.is_none()) options.updates = to_updates(updates);
        return search::explain(graph, mesh_shape, layout, outputs, options);
      },
      "graph"_a, "mesh_shape"_a, "layout"_a, "outputs"_a = nb::tuple(), nb::kw_only(),
      "updates"_a = nb::none(), "memory_limit"_a = nb::none(), "machine"_a = nb::none(),
      "split_variables_over"_a = nb::tuple(), "other_layouts"_a = 3,
      "What a program would do on a mesh of any size, with one process per processor.");
}

}  // namespace einloom::python
