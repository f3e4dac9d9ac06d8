#include "einloom/ops/variables.h"

#include <list>

#include "bindings.h"
#include "einloom/base/fail.h"
#include "graph_casters.h"
#include "kept_function.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

struct ScopeManager {
  std::string name;
};

// The scopes that `with` blocks of this thread have entered.
thread_local std::list<VariableScope> entered_scopes;

void bind_initializers(nb::module_& parent) {
  const nb::class_<Boxed<Initializer>> type(parent, "Initializer",
                                            "Computes a variable's first value.");
  nb::module_ module = parent.def_submodule("initializers", "First values for variables.");
  module.def("constant", initializers::constant, "value"_a, "One number everywhere.");
  module.def("zeros", initializers::zeros, "Zeros.");
  module.def("ones", initializers::ones, "Ones.");
  module.def("random_uniform", initializers::random_uniform, "minval"_a = 0.0, "maxval"_a = 1.0,
             "Uniform in [minval, maxval).");
  module.def("random_normal", initializers::random_normal, "mean"_a = 0.0, "stddev"_a = 1.0,
             "Normal.");
  module.def("truncated_normal", initializers::truncated_normal, "mean"_a = 0.0, "stddev"_a = 1.0,
             "Normal, cut off at two standard deviations.");
  module.def("glorot_uniform", initializers::glorot_uniform,
             "Uniform within sqrt(6 / (fan_in + fan_out)) of zero: the default.");
}

// So that one signature of get_variable takes a dtype or a VariableDType.
VariableDType to_variable_dtype(nb::handle dtype) {
  if (nb::isinstance<VariableDType>(dtype)) return nb::cast<VariableDType>(dtype);
  return {to_dtype(dtype)};
}

std::string describe(const VariableDType& types) {
  return fmt::format("VariableDType('{}', '{}', '{}')", name_of(types.master_dtype),
                     name_of(types.slice_dtype), name_of(types.activation_dtype));
}

void bind_variable_dtype(nb::module_& module) {
  nb::class_<VariableDType>(module, "VariableDType", "The types of a variable, for get_variable.")
      .def(
          "__init__",
          [](VariableDType* self, DType master, std::optional<DType> slice,
             std::optional<DType> activation) {
            new (self) VariableDType{master, slice.value_or(master), activation.value_or(master)};
          },
          "master_dtype"_a = "float32", "slice_dtype"_a = nb::none(),
          "activation_dtype"_a = nb::none())
      .def_ro("master_dtype", &VariableDType::master_dtype, "The default of the other two.")
      .def_ro("slice_dtype", &VariableDType::slice_dtype, "The type that is stored and updated.")
      .def_ro("activation_dtype", &VariableDType::activation_dtype,
              "The type that get_variable returns.")
      .def(
          "__eq__",
          [](const VariableDType& self, nb::handle other) {
            return nb::isinstance<VariableDType>(other) && self == nb::cast<VariableDType>(other);
          },
          nb::sig("def __eq__(self, other: object, /) -> bool"), "other"_a.none())
      .def("__hash__",
           [](const VariableDType& self) { return std::hash<std::string>()(describe(self)); })
      .def("__repr__", describe);
}

}  // namespace

void bind_variables(nb::module_& module) {
  bind_initializers(module);
  bind_variable_dtype(module);
  nb::class_<ScopeManager>(module, "variable_scope",
                           R"(Inside `with`, new variables' names start with "name/".)")
      .def(nb::init<std::string>(), "name"_a)
      .def("__enter__", [](const ScopeManager& self) { entered_scopes.emplace_back(self.name); })
      .def("__exit__", [](const ScopeManager& /*self*/, const nb::args& /*exception*/) {
        if (!entered_scopes.empty()) entered_scopes.pop_back();
      });

  module.def(
      "get_variable",
      [](const Mesh& mesh, const std::string& name, const Shape& shape, nb::handle dtype,
         std::optional<DType> master_dtype, std::optional<DType> slice_dtype,
         std::optional<DType> activation_dtype, const std::optional<Initializer>& initializer,
         bool trainable) {
        const VariableDType types = to_variable_dtype(dtype);
        return get_variable(mesh, name, shape,
                            {slice_dtype.value_or(master_dtype.value_or(types.slice_dtype)),
                             activation_dtype.value_or(types.activation_dtype),
                             initializer.value_or(nullptr), trainable});
      },
      "mesh"_a, "name"_a, "shape"_a, "dtype"_a = "float32", "master_dtype"_a = nb::none(),
      "slice_dtype"_a = nb::none(), "activation_dtype"_a = nb::none(), "initializer"_a = nb::none(),
      "trainable"_a = true,
      R"(The variable `name` of the current scope; the first call with a name creates it.

It is stored as `slice_dtype` or `master_dtype` and returned as `activation_dtype`; `dtype` stands
in for each, and may be a VariableDType. The initializer is one of `initializers`, a number, an
array, a tensor, or a function of a shape and a dtype that returns one of those.)");
  module.def("read_variable", read_variable, "var"_a,
             "A variable's value before the program's updates, in its activation type.");

  nb::class_<Update>(module, "Update", "A variable's next value, for a program's `updates`.",
                     collectable_handle())
      .def_prop_ro(
          "variable", [](const Update& self) { return self.variable; }, "The variable.")
      .def_prop_ro("value", [](const Update& self) { return self.value; }, "Its next value.");
  module.def("assign", assign, "var"_a, "new_val"_a, "The update that sets a variable.");
  module.def("assign_add", assign_add, "var"_a, "new_val"_a, "The update that adds to a variable.");
  module.def("assign_sub", assign_sub, "var"_a, "new_val"_a,
             "The update that subtracts from a variable.");
}

}  // namespace einloom::python
