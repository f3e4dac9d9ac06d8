#include <nanobind/stl/function.h>

#include "bindings.h"
#include "einloom/nn/dense.h"
#include "einloom/nn/losses.h"
#include "graph_casters.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

void bind_layers(nb::module_ module) {
  using Dims = const std::optional<DimensionRefs>&;
  module.def(
      "dense",
      [](const Tensor& x, const DimensionRefs& new_dims, Dims reduced_dims, Dims expert_dims,
         bool use_bias, const std::optional<layers::Activation>& activation,
         std::optional<DType> master_dtype, const std::optional<VariableDType>& variable_dtype,
         const std::optional<Initializer>& kernel_initializer,
         const std::optional<Tensor>& kernel_weights, const OptionalName& name) {
        if (variable_dtype) master_dtype = variable_dtype->slice_dtype;
        return layers::dense(x, new_dims,
                             {reduced_dims, expert_dims.value_or(DimensionRefs()), use_bias,
                              activation.value_or(nullptr), master_dtype,
                              kernel_initializer.value_or(nullptr), kernel_weights, name});
      },
      "x"_a, "new_dims"_a, "reduced_dims"_a = nb::none(), "expert_dims"_a = nb::none(),
      "use_bias"_a = true, "activation"_a = nb::none(), "master_dtype"_a = nb::none(),
      nb::kw_only(), "variable_dtype"_a = nb::none(), "kernel_initializer"_a = nb::none(),
      "kernel_weights"_a = nb::none(), name_argument(),
      "An affine map from `reduced_dims`, by default the last dimension, to `new_dims`.");
  module.def("softmax_cross_entropy_with_logits", layers::softmax_cross_entropy_with_logits,
             "logits"_a, "targets"_a, "vocab_dim"_a, "z_loss"_a = 0.0,
             "The loss of each position. `targets` holds integer labels, or a distribution.");
  module.def("sigmoid_cross_entropy_with_logits", layers::sigmoid_cross_entropy_with_logits,
             "logits"_a, "targets"_a, "The loss of each element, whose target is a probability.");
}

}  // namespace

void bind_nn(nb::module_& module) {
  bind_layers(module.def_submodule("layers", "Layers and losses."));
}

}  // namespace einloom::python
