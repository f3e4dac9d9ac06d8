#pragma once

// A body is called once, to build its part of the graph, and is never unrolled. It may use any
// tensor from outside and create variables. Its random operations draw afresh at each step.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "einloom/ir/tensor.h"

namespace einloom {

using Tensors = std::vector<Tensor>;

/// Replaces `inputs` by `body(inputs)` for as long as `condition(inputs)`, a scalar, is true.
Tensors while_loop(const std::function<Tensor(const Tensors&)>& condition,
                   const std::function<Tensors(const Tensors&)>& body, const Tensors& inputs);

struct ScanResult {
  Tensors carry;
  Tensors ys;
};

/// Runs `body(carry, entries of xs)` for each index of `dim`, and is differentiable. Returns the
/// last carry, and the ys stacked along `dim`, which comes first. Without xs, `dim` needs its size.
ScanResult scan(const std::function<ScanResult(const Tensors&, const Tensors&)>& body,
                const Tensors& initial, const Tensors& xs, const DimensionRef& dim,
                bool reverse = false);

using NamedTensors = std::map<std::string, Tensor>;

struct SerializedStep {
  std::vector<std::optional<Tensor>> gradients;  ///< By trainable variable of the graph.
  NamedTensors outputs;
};

/// Runs `model` and its gradient on `num_splits` microbatches in turn, so that only one's
/// activations are in memory. The model's outputs must include "loss". Those that have `batch_dim`
/// are joined; the others, and the gradients, are summed.
SerializedStep serialize_training_step(
    const NamedTensors& features, const std::function<NamedTensors(const NamedTensors&)>& model,
    const DimensionRef& batch_dim, Index num_splits);

}  // namespace einloom
