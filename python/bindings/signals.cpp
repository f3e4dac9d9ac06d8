// Convolution, pooling, Fourier transforms and recurrent layers.

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include "bindings.h"
#include "einloom/nn/conv_layers.h"
#include "einloom/nn/recurrent.h"
#include "einloom/ops/fourier.h"
#include "graph_casters.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

using Sizes = const std::optional<std::variant<Index, Extents>>&;

Extents listed(Sizes sizes) {
  if (!sizes) return {};
  return sizes->index() == 0 ? Extents{std::get<0>(*sizes)} : std::get<1>(*sizes);
}

void bind_convolution(nb::module_& module) {
  const auto strides = "strides"_a = nb::none();
  const auto def_conv = [&](const char* name, decltype(conv)* function, const char* doc) {
    module.def(
        name,
        [function](const Tensor& x, const Tensor& filter, Sizes steps, const Padding& padding,
                   Sizes dilations, Index groups, const OptionalName& label) {
          return with_name(function(x, filter, {listed(steps), padding, listed(dilations), groups}),
                           label);
        },
        "x"_a, "filter"_a, strides, "padding"_a = "SAME", "dilations"_a = nb::none(),
        "groups"_a = 1, name_argument(), doc);
  };
  def_conv(
      "conv", conv,
      "Convolves [batch..., spatial..., channels] with [taps..., channels / groups, outputs].");
  def_conv("conv_transpose", conv_transpose,
           "The adjoint of conv: its filter is [taps..., outputs / groups, channels].");
  const auto def_pool = [&](const char* name, decltype(max_pool)* function, const char* doc) {
    module.def(
        name,
        [function](const Tensor& x, const Extents& window, Sizes steps, const Padding& padding,
                   const OptionalName& label) {
          return with_name(function(x, window, {listed(steps), padding}), label);
        },
        "x"_a, "window"_a, strides, "padding"_a = "VALID", name_argument(), doc);
  };
  def_pool("max_pool", max_pool, "The maximum of each window over the dimensions before the last.");
  def_pool("avg_pool", avg_pool, "The mean of each window over the dimensions before the last.");
}

void bind_fourier(nb::module_& module) {
  const auto def_fft = [&](const char* name, decltype(fft)* function, const char* doc) {
    module.def(
        name,
        [function](const Tensor& x, const DimensionRefs& dims, const OptionalDims& new_dims,
                   const OptionalName& norm, const OptionalName& label) {
          return with_name(function(x, dims, {new_dims, norm.value_or("backward")}), label);
        },
        "x"_a, "dims"_a, "new_dims"_a = nb::none(), "norm"_a = nb::none(), name_argument(), doc);
  };
  def_fft("fft", fft,
          "As numpy.fft.fftn over `dims`, which become `new_dims` or keep their names.");
  def_fft("ifft", ifft,
          "As numpy.fft.ifftn over `dims`, which become `new_dims` or keep their names.");
  def_fft("rfft", rfft,
          "As numpy.fft.rfftn: the last of `dims`, of size n, gets n // 2 + 1 entries.");
  def_fft("irfft", irfft,
          "As numpy.fft.irfftn: an odd size for the last of `dims` goes in `new_dims`.");
  module.def("fft3d", naming(fft3d), "x"_a, "k_dims"_a, name_argument(),
             "From [..., x, y, z] to [..., ky, kz, kx], unscaled. `k_dims` is kx, ky, kz.");
  module.def("ifft3d", naming(ifft3d), "x"_a, "dims"_a, name_argument(),
             "From [..., ky, kz, kx] back to [..., x, y, z], divided by the number of cells.");
  module.def("wavenumbers", wavenumbers, "mesh"_a, "dim"_a, "spacing"_a = 1.0,
             "dtype"_a = "float32", "cells"_a = nb::none(),
             "2 pi times numpy.fft.fftfreq along `dim`, or times rfftfreq if the rfft's `cells` is "
             "given.");
}

void bind_signal_layers(nb::module_ module) {
  const auto def_conv = [&](const char* name, decltype(layers::conv2d)* function, const char* doc) {
    module.def(
        name,
        [function](const Tensor& x, const Dimension& output_dim, Sizes size, Sizes strides,
                   const Padding& padding, const std::optional<Initializer>& initializer,
                   const OptionalName& scope, Sizes dilations, Index groups) {
          return function(x, output_dim,
                          {listed(size), listed(strides), padding, initializer.value_or(nullptr),
                           scope, listed(dilations), groups});
        },
        "x"_a, "output_dim"_a, "filter_size"_a = nb::none(), "strides"_a = nb::none(),
        "padding"_a = "SAME", "filter_initializer"_a = nb::none(), nb::kw_only(), name_argument(),
        "dilations"_a = nb::none(), "groups"_a = 1, doc);
  };
  constexpr const char* kConvDoc =
      "A convolution with a filter of its own: by default of size 3 and stride 1.";
  constexpr const char* kTransposeDoc =
      "A transposed convolution with a filter of its own: by default of size and stride 2.";
  def_conv("conv2d", layers::conv2d, kConvDoc);
  def_conv("conv3d", layers::conv3d, kConvDoc);
  def_conv("conv2d_transpose", layers::conv2d_transpose, kTransposeDoc);
  def_conv("conv3d_transpose", layers::conv3d_transpose, kTransposeDoc);

  constexpr const char* kPoolDoc = "Pools windows that don't overlap.";
  const auto square = "ksize"_a = nb::make_tuple(2, 2);
  const auto cube = "ksize"_a = nb::make_tuple(2, 2, 2);
  module.def("max_pool2d", naming(layers::max_pool2d), "x"_a, square, name_argument(), kPoolDoc);
  module.def("avg_pool2d", naming(layers::avg_pool2d), "x"_a, square, name_argument(), kPoolDoc);
  module.def("max_pool3d", naming(layers::max_pool3d), "x"_a, cube, name_argument(), kPoolDoc);
  module.def("avg_pool3d", naming(layers::avg_pool3d), "x"_a, cube, name_argument(), kPoolDoc);

  const auto def_recurrent = [&](const char* name, decltype(layers::lstm)* function,
                                 const char* doc) {
    module.def(
        name,
        [function](const Tensor& x, const DimensionRef& time, const Dimension& units,
                   int num_layers, const std::vector<Tensor>& states, bool use_bias,
                   const std::vector<Mesh>& meshes, bool reverse, const OptionalName& scope) {
          const auto result =
              function(x, time, units, {num_layers, states, use_bias, meshes, reverse, scope});
          return std::pair(result.outputs, result.states);
        },
        "x"_a, "time_dim"_a, "units_dim"_a, "num_layers"_a = 1, "initial_states"_a = nb::tuple(),
        "use_bias"_a = true, "meshes"_a = nb::tuple(), "reverse"_a = false, name_argument(), doc);
  };
  def_recurrent("lstm", layers::lstm,
                "A stacked LSTM. Returns its outputs, and each layer's last h and c.");
  def_recurrent("gru", layers::gru, "A stacked GRU. Returns its outputs, and each layer's last h.");
}

}  // namespace

void bind_signals(nb::module_& module) {
  bind_convolution(module);
  bind_fourier(module);
  bind_signal_layers(module.attr("layers"));
}

}  // namespace einloom::python
