#pragma once

// Operations and gradients that users define. A function given here is kept by the graph, so one
// that holds a Tensor keeps that graph alive for good.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "einloom/prim/callback.h"

namespace einloom {

/// An operation, as its gradient function sees it.
struct Operation {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

/// From the outputs' gradients, which are zeros where nothing flows, to one entry per input.
using GradientFunction =
    std::function<std::vector<Gradient>(const Operation&, const std::vector<Tensor>&)>;

struct CustomOptions {
  /// The function sees only its part of these, if every output has them. It sees all of the others.
  DimensionRefs splittable_dims;
  /// Dimensions that no output has, and that may be split: the parts' results are added up.
  DimensionRefs summed_dims;
  /// Without one, differentiating the operation is an error.
  GradientFunction gradient;
  /// By default that of the first input.
  std::optional<Mesh> mesh;
  std::string name = "custom_operation";
};

/// An operation that calls `function` for each shard that has any elements.
std::vector<Tensor> custom_operation(const ShardFunction& function,
                                     const std::vector<Tensor>& inputs,
                                     const std::vector<ResultType>& outputs,
                                     const CustomOptions& options = {});

using ArrayFunction = std::function<Array(const std::vector<Array>&)>;

/// A custom_operation with one output, by default of the first input's shape and type.
Tensor slicewise(const ArrayFunction& function, const std::vector<Tensor>& xs,
                 const std::optional<DimensionRefs>& output_shape = {},
                 std::optional<DType> output_dtype = {}, const CustomOptions& options = {});

/// An elementwise slicewise: the inputs broadcast by name, and every dimension may be split.
Tensor cwise(const ArrayFunction& function, const std::vector<Tensor>& xs,
             std::optional<DType> output_dtype = {}, CustomOptions options = {});

using TensorFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// `function(explicit_inputs)`, whose gradient is `gradient`'s. The Operation's inputs are the
/// explicit ones, and then the other float tensors and variables that the function used; entries
/// for those may be left off if no gradient is asked of them.
std::vector<Tensor> custom_gradient(const TensorFunction& function,
                                    const GradientFunction& gradient,
                                    const std::vector<Tensor>& explicit_inputs);

/// `function(explicit_inputs)`, which the backward pass computes again instead of keeping its
/// intermediate values. It draws the same random numbers both times.
std::vector<Tensor> recompute_grad(const TensorFunction& function,
                                   const std::vector<Tensor>& explicit_inputs);

}  // namespace einloom
