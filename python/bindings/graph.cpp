#include "bindings.h"
#include "einloom/base/fail.h"
#include "einloom/ops/elementwise.h"
#include "einloom/runtime/runtime.h"
#include "graph_casters.h"
#include "kept_function.h"
#include "ranks.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

// Two Python objects may be handles to the same thing.
template <class T, class Identity>
void def_identity(nb::class_<T>& type, Identity identity) {
  type.def(
          "__eq__",
          [identity](const T& self, nb::handle other) {
            return nb::isinstance<T>(other) &&
                   identity(self) == identity(nb::cast<const T&>(other));
          },
          nb::sig("def __eq__(self, other: object, /) -> bool"), "other"_a.none())
      .def("__hash__", [identity](const T& self) {
        const auto [graph, id] = identity(self);
        return std::hash<const void*>()(graph) + id;
      });
}

void def_operators(nb::class_<Tensor>& tensor) {
  struct Operator {
    const char* name;
    const char* reflected;
    Tensor (*function)(const Operand&, const Operand&);
  };
  constexpr Operator kOperators[] = {
      {"__add__", "__radd__", add},
      {"__sub__", "__rsub__", sub},
      {"__mul__", "__rmul__", multiply},
      {"__truediv__", "__rtruediv__", divide},
      {"__floordiv__", "__rfloordiv__", floordiv},
      {"__mod__", "__rmod__", mod},
      {"__pow__", "__rpow__", pow},
      {"__lt__", nullptr, less},
      {"__le__", nullptr, less_equal},
      {"__gt__", nullptr, greater},
      {"__ge__", nullptr, greater_equal},
  };
  for (const Operator& entry : kOperators) {
    const auto function = entry.function;
    tensor.def(
        entry.name, [function](const Tensor& a, const Operand& b) { return function(a, b); },
        nb::is_operator());
    if (entry.reflected == nullptr) continue;
    tensor.def(
        entry.reflected, [function](const Tensor& b, const Operand& a) { return function(a, b); },
        nb::is_operator());
  }
  tensor.def("__neg__", negative)
      .def("__abs__", [](const Tensor& x) { return abs(x); })
      .def("__bool__", [](const Tensor& x) -> bool {
        fail<TypeError>("tensor {} has no value while the graph is built. Use `where`.",
                        to_string(x));
      });
  // Makes NumPy's scalars leave `2 * x` to the reflected operators.
  tensor.attr("__array_ufunc__") = nb::none();
}

Array compute_now(const Tensor& tensor) {
  const CompiledProgram program =
      Runtime(tensor.graph(), {.communicator = local_communicator()}).compile({tensor});
  const LongCall long_call;
  return program()[0];
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::class_<Graph> graph(module, "Graph", "A tensor program under construction.",
                          collectable_handle());
  nb::class_<Mesh> mesh(module, "Mesh", "A name for a set of processors; a Runtime says which.",
                        collectable_handle());
  nb::class_<Tensor> tensor(module, "Tensor", "A value of a graph. Operators broadcast by name.",
                            collectable_handle());

  def_identity(graph, [](const Graph& self) { return std::pair(&self.data(), 0); });
  graph.def(nb::init<>())
      .def_prop_ro("all_variables", &Graph::all_variables, "The variables, oldest first.")
      .def_prop_ro("trainable_variables", &Graph::trainable_variables, "Those that are trained.")
      .def_prop_ro("to_string", &Graph::to_string, "One line per operation.")
      .def("unique_name", &Graph::unique_name, "name"_a, "`name`, then `name_1`, `name_2`, ...");

  def_identity(mesh, [](const Mesh& self) { return std::pair(&self.graph().data(), self.id()); });
  mesh.def(nb::init<Graph, const std::string&>(), "graph"_a, "name"_a)
      .def_prop_ro(
          "graph", [](const Mesh& self) { return self.graph(); }, "Its graph.")
      .def_prop_ro("name", &Mesh::name, "Its name.");

  def_identity(tensor,
               [](const Tensor& self) { return std::pair(&self.graph().data(), self.id()); });
  def_operators(tensor);
  tensor.def_prop_ro("shape", &Tensor::shape, "Its dimensions.")
      .def_prop_ro("dtype", &Tensor::dtype, "The type of its elements.")
      .def_prop_ro("size", &Tensor::size, "The number of its elements.")
      .def_prop_ro("name", &Tensor::name, "Its name in messages and plans.")
      .def_prop_ro("mesh", &Tensor::mesh, "The mesh that it lives on.")
      .def_prop_ro(
          "graph", [](const Tensor& self) { return self.graph(); }, "Its graph.")
      .def_prop_ro(
          "outputs", [](const Tensor& self) { return std::vector{self}; },
          "[self]: Mesh TensorFlow reaches a variable's tensor as `outputs[0]`.")
      .def("numpy", compute_now,
           "Computes it now, on one processor, with the first values of any variables.")
      .def("__repr__", [](const Tensor& self) {
        return fmt::format("Tensor[{}, {}]", to_string(self), name_of(self.dtype()));
      });
}

}  // namespace einloom::python
