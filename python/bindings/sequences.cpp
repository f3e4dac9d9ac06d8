#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include "bindings.h"
#include "einloom/base/error.h"
#include "einloom/ops/random.h"
#include "einloom/ops/selection.h"
#include "einloom/ops/sequence.h"
#include "einloom/ops/slicing.h"
#include "graph_casters.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

std::vector<Tensor> with_names(std::vector<Tensor> parts, const OptionalName& name) {
  for (std::size_t i = 0; name && i < parts.size(); ++i) {
    parts[i].named(*name + ":" + std::to_string(i));
  }
  return parts;
}

Tensor pool_with(const Tensor& tensor, const DimensionRef& dim,
                 const std::optional<nb::callable>& reduce_fn, Index pool_size) {
  if (!reduce_fn) return pool_tensor_1d(tensor, dim, {}, pool_size);
  const auto reduce = [&function = *reduce_fn](const Tensor& runs, const Dimension& run) {
    return returned_tensor("reduce_fn", function(Tensor(runs), "reduced_dim"_a = run));
  };
  return pool_tensor_1d(tensor, dim, reduce, pool_size);
}

void bind_parts(nb::module_& module) {
  module.def(
      "split",
      [](const Tensor& x, const DimensionRef& dim, const std::variant<Index, Extents>& parts,
         const OptionalName& name) {
        return with_names(std::visit([&](const auto& how) { return split(x, dim, how); }, parts),
                          name);
      },
      "x"_a, "split_dim"_a, "num_or_size_splits"_a, name_argument(),
      "Cuts a dimension into a number of equal parts, or into parts of the listed sizes.");
  module.def("stack", naming(+[](const std::vector<Tensor>& xs, const DimensionRef& dim, int axis) {
               Tensor stacked = stack(xs, dim.name, axis);
               stacked.shape().axis_of(dim);  // Checks the size, if one is given.
               return stacked;
             }),
             "xs"_a, "dim_name"_a, "axis"_a = 0, name_argument(),
             "Joins tensors that have the same dimensions along a new one.");
  module.def(
      "unstack",
      [](const Tensor& x, const DimensionRef& dim, const OptionalName& name) {
        return with_names(unstack(x, dim), name);
      },
      "x"_a, "dim"_a, name_argument(), "Each entry of a dimension, as a tensor without it.");
  module.def("reduce_first", reduce_first, "tensor"_a, "reduced_dim"_a,
             "The first entry of a dimension, as a tensor without it.");
}

void bind_neighbours(nb::module_& module) {
  module.def(
      "cumsum", naming(+[](const Tensor& x, const DimensionRef& dim, bool exclusive, bool reverse) {
        return cumsum(x, dim, {exclusive, reverse});
      }),
      "x"_a, "dim"_a, "exclusive"_a = false, "reverse"_a = false, name_argument(),
      "Running sums: without each element itself if `exclusive`, from the end if `reverse`.");
  module.def("shift", naming(shift), "x"_a, "offset"_a, "dim"_a, "wrap"_a, name_argument(),
             "y[i] = x[i - offset]. The gap is filled from the other end if `wrap`, else with 0.");
  module.def("dynamic_shift", dynamic_shift, "x"_a, "offset"_a, "dim"_a, "wrap"_a,
             "As shift, by a tensor of integers that has any of x's other dimensions.");
  const auto def_halo = [&](const char* name, auto* function, const char* doc) {
    module.def(name, function, "x"_a, "blocks_dim"_a, "block_size_dim"_a, "halo_size"_a,
               "wrap"_a = false, doc);
  };
  def_halo("halo_exchange", halo_exchange,
           "Extends each block of a sequence by the `halo_size` entries before and after it.");
  def_halo("left_halo_exchange", left_halo_exchange,
           "Extends each block of a sequence by the `halo_size` entries before it.");
  module.def("pool_tensor_1d", pool_with, "tensor"_a, "pool_dim"_a, "reduce_fn"_a = nb::none(),
             "pool_size"_a = 2,
             "Reduces each run of `pool_size` entries with `reduce_fn(x, reduced_dim=...)`; by "
             "default to its mean.");
  module.def("stride_tensor_1d", stride_tensor_1d, "tensor"_a, "pool_dim"_a, "pool_size"_a = 2,
             "The first entry of each run of `pool_size`.");
}

void bind_choices(nb::module_& module) {
  module.def(
      "top_k",
      [](const Tensor& x, const DimensionRef& dim, const Dimension& k, const OptionalName& name) {
        const auto [values, positions] = top_k(x, dim, k);
        return std::pair(with_name(values, name), positions);
      },
      "x"_a, "reduced_dim"_a, "k_dim"_a, name_argument(),
      "The largest elements, in falling order along a last `k_dim`, and their int32 positions.");
  module.def("nth_largest_element", naming(nth_largest_element), "x"_a, "n"_a, "reduced_dim"_a,
             name_argument(), "The n-th largest element, counting from 0.");
  module.def("nth_smallest_element", naming(nth_smallest_element), "x"_a, "n"_a, "reduced_dim"_a,
             name_argument(), "The n-th smallest element, counting from 0.");
  module.def("sample_with_temperature", naming(sample_with_temperature), "logits"_a, "dim"_a,
             "temperature"_a = 1.0, name_argument(),
             "int32 positions drawn from softmax(logits / temperature); at 0, the argmax.");
  module.def("dropout",
             naming(+[](const Tensor& x, bool is_training, std::optional<double> keep_prob,
                        std::optional<double> rate, const OptionalDims& noise) {
               return dropout(x, is_training, {keep_prob, rate, noise});
             }),
             "x"_a, "is_training"_a, "keep_prob"_a = nb::none(), "rate"_a = nb::none(),
             "noise_shape"_a = nb::none(), name_argument(),
             "While training, zeroes elements at random and divides the rest by `keep_prob`.");
}

}  // namespace

void bind_sequences(nb::module_& module) {
  bind_parts(module);
  bind_neighbours(module);
  bind_choices(module);
}

}  // namespace einloom::python
