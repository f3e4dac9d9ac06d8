#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include "bindings.h"
#include "einloom/nn/conv1d.h"
#include "einloom/nn/dense.h"
#include "einloom/nn/embedding.h"
#include "einloom/nn/losses.h"
#include "einloom/nn/norms.h"
#include "graph_casters.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

void bind_dense(nb::module_& module) {
  module.def(
      "dense",
      [](const Tensor& x, const DimensionRefs& new_dims, const OptionalDims& reduced_dims,
         const OptionalDims& expert_dims, bool use_bias,
         const std::optional<nb::typed<nb::callable, Tensor(Tensor)>>& activation,
         std::optional<DType> master_dtype, std::optional<DType> slice_dtype,
         const std::optional<VariableDType>& variable_dtype,
         const std::optional<Initializer>& kernel_initializer,
         const std::optional<Tensor>& kernel_weights, const OptionalName& name) {
        if (slice_dtype) master_dtype = slice_dtype;
        if (variable_dtype) master_dtype = variable_dtype->slice_dtype;
        layers::Activation activate;
        if (activation) {
          activate = [&function = *activation](const Tensor& y) {
            return returned_tensor("dense: the activation", function(Tensor(y)));
          };
        }
        return layers::dense(
            x, new_dims,
            {reduced_dims, expert_dims.value_or(DimensionRefs()), use_bias, activate, master_dtype,
             kernel_initializer.value_or(nullptr), kernel_weights, name});
      },
      "x"_a, "new_dims"_a, "reduced_dims"_a = nb::none(), "expert_dims"_a = nb::none(),
      "use_bias"_a = true, "activation"_a = nb::none(), "master_dtype"_a = nb::none(),
      "slice_dtype"_a = nb::none(), "variable_dtype"_a = nb::none(),
      "kernel_initializer"_a = nb::none(), "kernel_weights"_a = nb::none(), name_argument(),
      "An affine map from `reduced_dims`, by default the last dimension, to `new_dims`.");
}

void bind_losses(nb::module_& module) {
  module.def("softmax_cross_entropy_with_logits", layers::softmax_cross_entropy_with_logits,
             "logits"_a, "targets"_a, "vocab_dim"_a, "z_loss"_a = 0.0,
             "The loss of each position. `targets` holds integer labels, or a distribution.");
  module.def("sigmoid_cross_entropy_with_logits", layers::sigmoid_cross_entropy_with_logits,
             "logits"_a, "targets"_a, "The loss of each element, whose target is a probability.");
}

template <Tensor (*norm)(const Tensor&, const DimensionRef&, const layers::NormOptions&)>
void bind_norm(nb::module_& module, const char* name, const char* doc) {
  module.def(
      name,
      [](const Tensor& x, const DimensionRef& dim, double epsilon, const OptionalName& scope) {
        return norm(x, dim, {epsilon, scope});
      },
      "x"_a, "dim"_a, "epsilon"_a = layers::NormOptions().epsilon, name_argument(), doc);
}

void bind_norms(nb::module_& module) {
  bind_norm<layers::rms_norm>(module, "rms_norm", "x / sqrt(mean(x²) + epsilon) * scale.");
  bind_norm<layers::layer_norm>(module, "layer_norm",
                                "(x - mean) / sqrt(variance + epsilon) * scale + bias.");
  module.def(
      "batch_norm",
      [](const Tensor& x, bool is_training, double momentum, double epsilon, int start, int end,
         bool init_zero, const OptionalName& name) {
        const auto [y, updates] =
            layers::batch_norm(x, is_training, momentum, {epsilon, start, end, init_zero, name});
        return std::pair(y, updates);
      },
      "x"_a, "is_training"_a, "momentum"_a, "epsilon"_a = layers::BatchNormOptions().epsilon,
      "dims_idx_start"_a = 0, "dims_idx_end"_a = -1, "init_zero"_a = false, name_argument(),
      "The normalized tensor, and the updates of the moving averages for a program's `updates`.");
}

void bind_embeddings(nb::module_& module) {
  module.def(
      "embedding_weights",
      [](const Mesh& mesh, const Dimension& vocab, const Dimension& output,
         const std::optional<VariableDType>& types, const std::string& name,
         const std::optional<Initializer>& initializer) {
        return layers::embedding_weights(mesh, vocab, output, types.value_or(VariableDType()), name,
                                         initializer.value_or(nullptr));
      },
      "mesh"_a, "vocab_dim"_a, "output_dim"_a, "variable_dtype"_a = nb::none(),
      "name"_a = "embedding", nb::kw_only(), "initializer"_a = nb::none(),
      "An embedding's table, which by default starts normal.");
  module.def(
      "embedding",
      [](const Tensor& indices, const Dimension& vocab, const Dimension& output,
         const std::optional<VariableDType>& types, const std::string& name) {
        return layers::embedding(indices, vocab, output, types.value_or(VariableDType()), name);
      },
      "indices"_a, "vocab_dim"_a, "output_dim"_a, "variable_dtype"_a = nb::none(),
      "name"_a = "embedding", "The rows of a learned table; zeros for an index out of range.");
}

void bind_conv1d(nb::module_& module) {
  module.def(
      "conv1d",
      [](const Tensor& x, const Dimension& output, Index size, Index stride, const Padding& padding,
         const std::optional<Initializer>& initializer, std::optional<DType> master_dtype,
         const OptionalName& name) {
        return layers::conv1d(
            x, output, {size, stride, padding, initializer.value_or(nullptr), master_dtype, name});
      },
      "x"_a, "output_dim"_a, "filter_size"_a = 3, "stride"_a = 1, nb::kw_only(),
      "padding"_a = "SAME", "filter_initializer"_a = nb::none(), "master_dtype"_a = nb::none(),
      name_argument(),
      R"(Convolves [..., length, channels]. `padding` is "SAME", "VALID" or [(before, after)].)");
  module.def(
      "separable_conv1d",
      [](const Tensor& x, const Dimension& output, Index first, Index last, double depthwise,
         double pointwise, const OptionalName& name, bool use_bias) {
        return layers::separable_conv1d(x, output,
                                        {first, last, depthwise, pointwise, name, use_bias});
      },
      "x"_a, "output_dim"_a, "min_relative_pos"_a = -1, "max_relative_pos"_a = 1,
      "depthwise_filter_initializer_scale"_a = 1.0, "pointwise_filter_initializer_scale"_a = 1.0,
      name_argument(), "use_bias"_a = true,
      "A filter for each channel of [..., length, channels], and then a dense layer.");
}

}  // namespace

void bind_layers(nb::module_& module) {
  nb::module_ own = module.def_submodule("layers", "Layers and losses.");
  bind_dense(own);
  bind_norms(own);
  bind_embeddings(own);
  bind_conv1d(own);
  bind_losses(own);
}

}  // namespace einloom::python
