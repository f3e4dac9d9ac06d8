#include "einloom/nn/embedding.h"

#include "einloom/ops/indexing.h"

namespace einloom::layers {

Tensor embedding_weights(const Mesh& mesh, const Dimension& vocab_dim, const Dimension& output_dim,
                         const VariableDType& variable_dtype, const std::string& name,
                         const Initializer& initializer) {
  return get_variable(mesh, name, {vocab_dim, output_dim},
                      {variable_dtype.slice_dtype, variable_dtype.activation_dtype,
                       initializer ? initializer : initializers::random_normal()});
}

// Only the rows that are read are cast, and their gradients add up in the stored type.
Tensor embedding_lookup(const Tensor& weights, const Tensor& indices) {
  return cast(gather(stored_variable(weights), indices, weights.shape()[0]), weights.dtype());
}

Tensor embedding(const Tensor& indices, const Dimension& vocab_dim, const Dimension& output_dim,
                 const VariableDType& variable_dtype, const std::string& name) {
  return embedding_lookup(
      embedding_weights(indices.mesh(), vocab_dim, output_dim, variable_dtype, name), indices);
}

}  // namespace einloom::layers
