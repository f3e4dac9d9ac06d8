// The overloads of einsum and dot_general for graph tensors.

#include "einloom/ops/tensor_einsum.h"

#include "bindings.h"
#include "einloom/base/fail.h"
#include "einsum_arguments.h"
#include "graph_casters.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

Tensor einsum_tensors(const nb::args& arguments, const std::optional<DType>& dtype,
                      nb::handle casting, nb::handle optimize, const OptionalName& name) {
  if (!has_tensor_operands(arguments)) throw nb::next_overload();
  const EinsumCall call(arguments);
  EinsumOptions options{.dtype = dtype};
  read_optimize(optimize, nb::none(), call.tensor_layouts(), options);
  if (options.memory_limit)
    fail("einsum: a memory limit is for arrays. Split tensors by a layout.");
  return with_name(
      einsum(call.equation(), call.tensors(), {dtype, to_casting(casting), options.optimize}),
      name);
}

Tensor dot_tensors(const Tensor& lhs, const Tensor& rhs, nb::handle dimension_numbers,
                   nb::handle precision, nb::handle preferred_element_type) {
  return dot_general(lhs, rhs, to_dot_dimensions(dimension_numbers),
                     to_dot_options(precision, preferred_element_type));
}

}  // namespace

void bind_tensor_einsum(nb::module_& module) {
  module.def(
      "einsum", einsum_tensors, "operands"_a, "dtype"_a = nb::none(), "casting"_a = "safe",
      "optimize"_a.none() = true, name_argument(),
      nb::sig("def einsum(*operands: typing.Any, dtype: numpy.typing.DTypeLike | None = None, "
              "casting: str = 'safe', optimize: typing.Any = True, name: str | None = None) "
              "-> Tensor"),
      "The same on graph tensors, whose axes are matched by position and not by name.");
  module.def("dot_general", naming(dot_tensors), "lhs"_a, "rhs"_a, "dimension_numbers"_a,
             "precision"_a = nb::none(), "preferred_element_type"_a = nb::none(), name_argument(),
             nb::sig("def dot_general(lhs: Tensor, rhs: Tensor, " EINLOOM_PY_DOT_ARGUMENTS
                     ", name: str | None = None) -> Tensor"),
             "The same on graph tensors, whose axes are matched by position and not by name.");
}

}  // namespace einloom::python
