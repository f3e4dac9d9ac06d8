#pragma once

#include <string>

#include "einloom/ops/variables.h"

namespace einloom::layers {

/// The table `name`, in its activation type. By default it starts normal, with a variance of 1.
Tensor embedding_weights(const Mesh& mesh, const Dimension& vocab_dim, const Dimension& output_dim,
                         const VariableDType& variable_dtype = {},
                         const std::string& name = "embedding",
                         const Initializer& initializer = {});

/// The rows of such a table at `indices`; zeros where one is out of range.
Tensor embedding_lookup(const Tensor& weights, const Tensor& indices);

/// embedding_lookup in embedding_weights.
Tensor embedding(const Tensor& indices, const Dimension& vocab_dim, const Dimension& output_dim,
                 const VariableDType& variable_dtype = {}, const std::string& name = "embedding");

}  // namespace einloom::layers
