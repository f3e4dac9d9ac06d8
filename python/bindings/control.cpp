// Loops, and users' own operations and gradients.

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "bindings.h"
#include "einloom/base/fail.h"
#include "einloom/ops/custom.h"
#include "einloom/ops/loops.h"
#include "einloom/runtime/check_gradients.h"
#include "graph_casters.h"
#include "kept_function.h"
#include "ranks.h"
#include "runtime.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

// Without inputs or a mesh there is no graph, and the operation is refused.
Graph graph_of(const Tensors& inputs, const std::optional<Mesh>& mesh = {}) {
  if (mesh) return mesh->graph();
  return inputs.empty() ? Graph() : inputs[0].graph();
}

template <class First, class Rest>
nb::tuple first_and_rest(First first, const Rest& rest) {
  return nb::tuple(nb::make_tuple(std::move(first)) + nb::tuple(nb::cast(rest)));
}

// Users may give one tensor where a list is meant, and then get one back.
template <class T>
std::vector<T> listed(nb::handle object, std::string_view what) {
  std::vector<T> entries;
  if (!nb::try_cast(is_list(object) ? nb::borrow(object) : nb::make_tuple(object), entries)) {
    fail<TypeError>("{} must be a tensor or a list of tensors, not {}", what,
                    nb::repr(object).c_str());
  }
  return entries;
}

Tensors tensors(nb::handle object, std::string_view what) {
  return object.is_none() ? Tensors() : listed<Tensor>(object, what);
}

nb::object shaped_like(nb::handle model, const Tensors& values) {
  if (model.is_none()) return nb::none();
  return is_list(model) ? nb::cast(values) : nb::cast(values[0]);
}

std::vector<Array> returned_arrays(nb::handle object) {
  if (!is_list(object)) return {to_array(object)};
  std::vector<Array> arrays;
  for (const nb::handle entry : object) arrays.push_back(to_array(entry));
  return arrays;
}

ArrayFunction array_function(const Graph& graph, const nb::callable& function) {
  return [kept = KeptFunction(graph, function)](const std::vector<Array>& arrays) {
    const Locked locked;
    return to_array(kept(nb::tuple(nb::cast(arrays))));
  };
}

CustomOptions options_of(const Graph& graph, const OptionalDims& splittable,
                         const std::optional<nb::callable>& gradient, const std::string& name) {
  CustomOptions options{.splittable_dims = splittable.value_or(DimensionRefs()), .name = name};
  if (!gradient) return options;
  options.gradient = [kept = KeptFunction(graph, *gradient)](const Operation& operation,
                                                             const Tensors& upstream) {
    return listed<Gradient>(kept(first_and_rest(operation, upstream)), "a gradient");
  };
  return options;
}

// Wraps a function of tensors, and gives its result back in the form that it had.
template <class Wrap>
nb::object around(const nb::callable& function, const Wrap& wrap) {
  nb::object returned;
  const Tensors outputs = wrap([&](const Tensors& inputs) {
    returned = function(*nb::cast(inputs));
    return tensors(returned, "the function's result");
  });
  return shaped_like(returned, outputs);
}

void bind_loops(nb::module_& module) {
  module.def(
      "while_loop",
      [](const nb::callable& condition, const nb::callable& body, const Tensors& inputs,
         std::optional<std::size_t> num_loop_vars) {
        const auto count =
            static_cast<Index>(std::min(num_loop_vars.value_or(inputs.size()), inputs.size()));
        const auto call = [&](const nb::callable& function, Tensors values) {
          values.insert(values.end(), inputs.begin() + count, inputs.end());
          return function(*nb::cast(values));
        };
        return while_loop(
            [&](const Tensors& values) {
              return returned_tensor("while_loop: cond_fn", call(condition, values));
            },
            [&](const Tensors& values) {
              return listed<Tensor>(call(body, values), "while_loop: the body's result");
            },
            {inputs.begin(), inputs.begin() + count});
      },
      "cond_fn"_a, "body_fn"_a, "inputs"_a, "num_loop_vars"_a = nb::none(),
      R"(Replaces `inputs` by `body_fn(*inputs)` while the scalar `cond_fn(*inputs)` is true.

Only the first `num_loop_vars` inputs change, if it is given. It has no gradient: see `scan`.)");
  module.def(
      "scan",
      [](const nb::callable& body, nb::handle initial, nb::handle xs, const DimensionRef& dim,
         bool reverse) {
        nb::object ys;
        const auto step = [&](const Tensors& carry, const Tensors& entries) -> ScanResult {
          const nb::object pair = body(shaped_like(initial, carry), shaped_like(xs, entries));
          if (!is_list(pair) || nb::len(pair) != 2)
            fail<TypeError>("scan: the body must return (carry, ys)");
          ys = pair[1];
          return {tensors(pair[0], "scan: the carry"), tensors(ys, "scan: ys")};
        };
        const ScanResult result =
            scan(step, tensors(initial, "scan: initial"), tensors(xs, "scan: xs"), dim, reverse);
        return std::pair(shaped_like(initial, result.carry), shaped_like(ys, result.ys));
      },
      "body_fn"_a, "initial"_a.none(), "xs"_a.none(), "dim"_a, "reverse"_a = false,
      R"(Runs `carry, ys = body_fn(carry, entries of xs)` for each index of `dim`; differentiable.

Returns the last carry, and the ys stacked along `dim`. Each of `initial`, `xs` and `ys` is a tensor,
a list of tensors, or None.)");
  module.def(
      "serialize_training_step",
      [](const NamedTensors& features, const nb::callable& model, const DimensionRef& batch_dim,
         Index num_splits) {
        const auto call = [&](const NamedTensors& parts) {
          NamedTensors outputs;
          if (!nb::try_cast(model(parts), outputs))
            fail<TypeError>("model_fn must return a dict of tensors");
          return outputs;
        };
        const auto [gradients, outputs] =
            serialize_training_step(features, call, batch_dim, num_splits);
        return std::pair(gradients, outputs);
      },
      "features"_a, "model_fn"_a, "batch_dim"_a, "num_splits"_a,
      R"(Runs `model_fn(features)`, a dict with a "loss", and its gradient on microbatches in turn.

Returns the summed gradients of the trainable variables, and the outputs: joined if they have
`batch_dim`, and otherwise summed.)");
}

void bind_custom_operations(nb::module_& module) {
  nb::class_<Operation>(module, "Operation", "An operation, as its gradient function sees it.")
      .def_prop_ro(
          "inputs", [](const Operation& self) { return self.inputs; }, "Its inputs.")
      .def_prop_ro("outputs", [](const Operation& self) { return self.outputs; }, "Its outputs.");
  nb::class_<Shard>(module, "Shard", "One processor's part of a custom operation.")
      .def("offset", &Shard::offset, "dim"_a, "The global index of its first entry along `dim`.")
      .def("size", &Shard::size, "dim"_a, "The number of its entries along `dim`.")
      .def_prop_ro("output_shapes", &Shard::output_shapes, "The shapes of the arrays to return.");

  const auto gradient = "grad_function"_a = nb::none();
  module.def(
      "custom_operation",
      [](const nb::callable& function, const Tensors& inputs, const nb::sequence& outputs,
         const OptionalDims& splittable, const OptionalDims& summed,
         const std::optional<nb::callable>& grad_function, const std::optional<Mesh>& mesh,
         const std::string& name) {
        std::vector<ResultType> types;
        for (const nb::handle output : outputs) {
          if (!is_list(output) || nb::len(output) != 2)
            fail<TypeError>("{}: each output is (shape, dtype)", name);
          types.push_back({to_dtype(output[1]), to_shape(output[0])});
        }
        const Graph graph = graph_of(inputs, mesh);
        CustomOptions options = options_of(graph, splittable, grad_function, name);
        options.summed_dims = summed.value_or(DimensionRefs());
        options.mesh = mesh;
        const auto on_shard = [kept = KeptFunction(graph, function)](
                                  const Shard& shard, const std::vector<Array>& arrays) {
          const Locked locked;
          return returned_arrays(kept(first_and_rest(shard, arrays)));
        };
        return custom_operation(on_shard, inputs, types, options);
      },
      "fn"_a, "inputs"_a, "outputs"_a, "splittable_dims"_a = nb::none(),
      "summed_dims"_a = nb::none(), gradient, "mesh"_a = nb::none(), "name"_a = "custom_operation",
      R"(An operation that calls `fn(shard, *arrays)` for each shard; `outputs` lists (shape, dtype).

`fn` sees its part of `splittable_dims` and of `summed_dims`, whose parts' results are added up, and
all of the other dimensions. `grad_function(op, *output_grads)` returns one gradient per input.)");
  module.def(
      "slicewise",
      [](const nb::callable& function, const Tensors& xs, const OptionalDims& shape,
         std::optional<DType> dtype, const OptionalDims& splittable,
         const std::optional<nb::callable>& grad_function, const OptionalName& name) {
        const Graph graph = graph_of(xs);
        return slicewise(array_function(graph, function), xs, shape, dtype,
                         options_of(graph, splittable, grad_function, name.value_or("slicewise")));
      },
      "fn"_a, "xs"_a, "output_shape"_a = nb::none(), "output_dtype"_a = nb::none(),
      "splittable_dims"_a = nb::none(), gradient, name_argument(),
      "A custom_operation with one output, `fn(*arrays)`, by default shaped as the first input "
      "is.");
  module.def(
      "cwise",
      [](const nb::callable& function, const Tensors& xs, std::optional<DType> dtype,
         const std::optional<nb::callable>& grad_function, const OptionalName& name) {
        const Graph graph = graph_of(xs);
        return cwise(array_function(graph, function), xs, dtype,
                     options_of(graph, {}, grad_function, name.value_or("cwise")));
      },
      "fn"_a, "xs"_a, "output_dtype"_a = nb::none(), gradient, name_argument(),
      "An elementwise slicewise: the inputs broadcast by name, and every dimension may be split.");
}

void bind_custom_gradients(nb::module_& module) {
  module.def(
      "custom_gradient",
      [](const nb::callable& function, const nb::callable& gradient, const Tensors& inputs) {
        const auto rule = [kept = KeptFunction(graph_of(inputs), gradient),
                           count = std::ssize(inputs)](const Operation& op,
                                                       const Tensors& upstream) {
          const Tensors explicit_inputs(op.inputs.begin(), op.inputs.begin() + count);
          return listed<Gradient>(
              kept(nb::make_tuple<nb::rv_policy::copy>(explicit_inputs, op.inputs, nb::none(),
                                                       op.outputs, upstream)),
              "a gradient");
        };
        return around(function, [&](const TensorFunction& own) {
          return custom_gradient(own, rule, inputs);
        });
      },
      "fn"_a, "grad_fn"_a, "explicit_inputs"_a,
      R"(`fn(*explicit_inputs)`, with a gradient of your own.

`grad_fn(explicit_inputs, all_inputs, None, outputs, output_grads)` returns the gradients of
`all_inputs`: the explicit ones, then the other float tensors and variables that `fn` used.)");
  module.def(
      "recompute_grad",
      [](const nb::callable& function, const Tensors& inputs) {
        return around(function,
                      [&](const TensorFunction& own) { return recompute_grad(own, inputs); });
      },
      "fn"_a, "explicit_inputs"_a,
      "`fn(*explicit_inputs)`, which the backward pass computes again instead of keeping its "
      "values.");
  module.def(
      "check_gradients",
      [](const Runtime& runtime, const Tensors& ys, const Tensors& xs, std::optional<double> step,
         std::optional<double> tolerance, const nb::kwargs& feeds) {
        const GradientCheckOptions options{to_feeds(feeds), step, tolerance};
        const LongCall long_call;
        const Locked locked;  // It adds to the graph.
        return check_gradients(runtime, ys, xs, options);
      },
      "runtime"_a, "ys"_a, "xs"_a, "step"_a = nb::none(), "tolerance"_a = nb::none(), "feeds"_a,
      "Compares gradients with central differences. Returns the relative error, or raises "
      "ValueError.");
}

}  // namespace

void bind_control(nb::module_& module) {
  // The last collection, at exit, leaves the cycles that KeptFunction makes.
  nb::set_leak_warnings(false);
  bind_loops(module);
  bind_custom_operations(module);
  bind_custom_gradients(module);
}

}  // namespace einloom::python
