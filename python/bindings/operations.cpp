#include <nanobind/stl/pair.h>

#include "bindings.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/indexing.h"
#include "einloom/ops/named_einsum.h"
#include "einloom/ops/random.h"
#include "einloom/ops/reductions.h"
#include "einloom/ops/reshape.h"
#include "einloom/ops/slicing.h"
#include "einloom/runtime/array_copy.h"
#include "einloom/transform/gradients.h"
#include "graph_casters.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

Tensor import_as(const Mesh& mesh, const Array& array, const Shape& shape,
                 const std::optional<DType>& dtype) {
  return import_array(mesh, dtype ? astype(array, *dtype) : array, shape);
}

Tensor constant_from(const Mesh& mesh, const Array& value, const std::optional<Shape>& shape,
                     DType dtype) {
  if (value.rank() > 0) return import_as(mesh, value, shape.value_or(Shape()), dtype);
  return constant(mesh, to_scalar(to_numpy(value)), shape.value_or(Shape()), dtype);
}

void bind_creation(nb::module_& module) {
  const auto float32 = "dtype"_a = "float32";
  module.def("placeholder", placeholder, "mesh"_a, "name"_a, "shape"_a, float32,
             "A tensor that is fed by `name` at each call.");
  module.def("import_array", naming(import_as), "mesh"_a, "array"_a, "shape"_a,
             "dtype"_a = nb::none(), name_argument(), "A constant with a copy of the array.");
  module.def("constant", naming(constant_from), "mesh"_a, "value"_a, "shape"_a = nb::none(),
             float32, name_argument(), "A constant from an array, or filled with a number.");
  module.def("zeros", zeros, "mesh"_a, "shape"_a, float32, "A tensor of zeros.");
  module.def("ones", ones, "mesh"_a, "shape"_a, float32, "A tensor of ones.");
  module.def("zeros_like", zeros_like, "t"_a, "Zeros with the mesh, shape and type of t.");
  module.def("ones_like", ones_like, "t"_a, "Ones with the mesh, shape and type of t.");
  module.def("range", naming(range), "mesh"_a, "dim"_a, "dtype"_a = "int32", name_argument(),
             "0, 1, 2, ... along `dim`.");
  module.def("indices", naming(indices), "mesh"_a, "shape"_a, "dtype"_a = "int32", name_argument(),
             R"(Each element's global coordinates, along a last dimension "ndim".)");

  module.def(
      "random_uniform",
      naming(+[](const Mesh& mesh, const Shape& shape, double minval, double maxval, DType dtype) {
        return random_uniform(mesh, shape, {minval, maxval, dtype});
      }),
      "mesh"_a, "shape"_a, "minval"_a = 0.0, "maxval"_a = 1.0, float32, name_argument(),
      "Uniform in [minval, maxval): new at each call, and the same under every layout.");
  const auto def_normal = [&](const char* name, auto* function, const char* doc) {
    module.def(
        name,
        [function](const Mesh& mesh, const Shape& shape, double mean, double stddev, DType dtype,
                   const OptionalName& label) {
          return with_name(function(mesh, shape, {mean, stddev, dtype}), label);
        },
        "mesh"_a, "shape"_a, "mean"_a = 0.0, "stddev"_a = 1.0, float32, name_argument(), doc);
  };
  def_normal("random_normal", random_normal,
             "Normal: new at each call, the same under every layout.");
  def_normal("truncated_normal", truncated_normal, "Normal, cut off at two standard deviations.");
}

void bind_shaping(nb::module_& module) {
  module.def("reshape", naming(reshape), "x"_a, "new_shape"_a, name_argument(),
             "The same elements, in C order, with other dimensions.");
  module.def("transpose", naming(transpose), "x"_a, "new_shape"_a, name_argument(),
             "A tensor with the same dimensions in another order.");
  module.def("broadcast", naming(broadcast), "x"_a, "new_shape"_a, name_argument(),
             "Repeats x along the dimensions of `new_shape` that it lacks.");
  module.def(
      "rename_dimension",
      [](const Tensor& x, const DimensionRef& old_name, const DimensionRef& new_name) {
        Tensor renamed = rename_dimension(x, old_name, new_name.name);
        renamed.shape().axis_of(new_name);  // Checks the size, if one is given.
        return renamed;
      },
      "x"_a, "old_name"_a, "new_name"_a,
      "Renames a dimension; the data moves if the new name has another layout.");
  module.def("anonymize", anonymize, "x"_a, "x under names that no layout splits.");
  module.def(
      "replace_dimensions",
      nb::overload_cast<const Tensor&, const DimensionRefs&, const Shape&>(replace_dimensions),
      "tensor_or_shape"_a, "old_dim_or_dims"_a, "new_dim_or_dims"_a,
      "Puts new dimensions in place of consecutive old ones.");
  module.def(
      "replace_dimensions",
      nb::overload_cast<const Shape&, const DimensionRefs&, const Shape&>(replace_dimensions),
      "tensor_or_shape"_a, "old_dim_or_dims"_a, "new_dim_or_dims"_a, "The same for a shape.");
  module.def(
      "replace_mesh",
      [](const Tensor& x, const Mesh& mesh, nb::handle dim_names, const OptionalName& name) {
        std::vector<OptionalName> names;
        const nb::object listed = nb::getattr(dim_names, "dimension_names", dim_names);
        if (!listed.is_none() && !nb::try_cast(listed, names)) {
          throw TypeError("replace_mesh: dim_names must be a Shape, or a list of names and Nones");
        }
        return with_name(replace_mesh(x, mesh, names), name);
      },
      "x"_a, "mesh"_a, "dim_names"_a = nb::none(), name_argument(),
      "x on another mesh. An entry of `dim_names` that is None keeps the old name.");

  module.def("slice", naming(slice), "x"_a, "begin"_a, "size"_a, "slice_dim_name"_a,
             name_argument(), "`size` entries of a dimension, from `begin` on.");
  module.def("pad", naming(pad), "x"_a, "paddings"_a, "dim_name"_a, nb::kw_only(), "value"_a = 0,
             name_argument(), "Adds entries before and after those of a dimension.");
  module.def("concat", naming(+[](const std::vector<Tensor>& xs, const DimensionRef& dim) {
               return concat(xs, dim.name);
             }),
             "xs"_a, "concat_dim_name"_a, name_argument(),
             "Joins tensors that differ only in the size of one dimension.");
  module.def("sliding_window", naming(sliding_window), "x"_a, "dim"_a, "window_dim"_a,
             "stride"_a = 1, "dilation"_a = 1, name_argument(),
             "y[p, w] = x[p * stride + w * dilation], for every window that fits.");
}

void bind_indexing(nb::module_& module) {
  module.def(
      "one_hot",
      naming(+[](const Tensor& indices, const Dimension& dim, Scalar on_value, Scalar off_value,
                 DType dtype) { return one_hot(indices, dim, {on_value, off_value, dtype}); }),
      "indices"_a, "output_dim"_a, "on_value"_a = 1.0, "off_value"_a = 0.0, "dtype"_a = "float32",
      name_argument(),
      "Marks each index along a new last dimension. One that is out of range marks nothing.");
  module.def(
      "gather", naming(gather), "weights"_a, "indices"_a, "dim"_a, "output_shape"_a = nb::none(),
      name_argument(),
      "The entries of `weights` at `indices` along `dim`, or zeros where those are out of range.");
  module.def("scatter_add", naming(scatter_add), "updates"_a, "indices"_a, "dim"_a,
             "output_shape"_a = nb::none(), name_argument(),
             "Zeros, with each update added at its index along `dim`: the adjoint of gather.");
  module.def("argmax", naming(argmax), "x"_a, "reduced_dim"_a, name_argument(),
             "The int32 position of the first largest element.");
  module.def(
      "top_1",
      [](const Tensor& x, const DimensionRef& dim, const OptionalName& name) {
        const auto [largest, position] = top_1(x, dim);
        return std::pair(with_name(largest, name), position);
      },
      "x"_a, "reduced_dim"_a, name_argument(), "The largest element and its position.");
}

}  // namespace

void bind_operations(nb::module_& module) {
  bind_creation(module);
  bind_shaping(module);
  bind_indexing(module);

  module.def(
      "einsum",
      naming(+[](const std::vector<Tensor>& xs, const OptionalDims& shape,
                 const OptionalDims& reduced) { return einsum(xs, shape, reduced); }),
      "xs"_a, "output_shape"_a = nb::none(), "reduced_dims"_a = nb::none(), name_argument(),
      "Multiplies tensors by name, and sums over the dimensions that `output_shape` lacks, or "
      "over `reduced_dims`, or else over those that occur more than once.");
  module.def("matmul", naming(matmul), "a"_a, "b"_a, "output_shape"_a = nb::none(),
             "reduced_dims"_a = nb::none(), name_argument(), "The einsum of two tensors.");
  module.def(
      "gradients",
      [](const std::vector<Tensor>& ys, const std::vector<Tensor>& xs,
         const std::optional<std::vector<Gradient>>& grad_ys) {
        return gradients(ys, xs, grad_ys.value_or(std::vector<Gradient>()));
      },
      "ys"_a, "xs"_a, "grad_ys"_a = nb::none(),
      "The gradient of the sum of `ys` with respect to each of `xs`; None where there is no path.");
  // Mesh TensorFlow defines these under names that leave Python's own alone.
  for (const std::string name : {"abs", "pow", "range", "slice"}) {
    module.attr(("mtf_" + name).c_str()) = module.attr(name.c_str());
  }
}

}  // namespace einloom::python
