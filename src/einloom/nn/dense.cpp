#include "einloom/nn/dense.h"

#include <cmath>

#include "einloom/base/fail.h"
#include "einloom/nn/weights.h"
#include "einloom/ops/named_einsum.h"
#include "einloom/ops/reshape.h"

namespace einloom::layers {

Tensor dense(const Tensor& x, const DimensionRefs& new_dims, const DenseOptions& options) {
  VariableOptions variable =
      weights_for("dense", x, options.master_dtype, options.kernel_initializer);
  if (!options.reduced_dims && x.shape().ndims() == 0) fail("dense: the input has no dimensions");
  const Shape outputs = new_dims.resolve(x.shape());
  const Shape experts = options.expert_dims.within("dense", x.shape());
  const Shape wanted = options.reduced_dims ? options.reduced_dims->within("dense", x.shape())
                                            : Shape{x.shape().dims().back()};
  const Shape shape = (x.shape() - wanted) + outputs;

  // The kernel can't have one name twice, so an input dimension that is also an output is renamed.
  Tensor input = x;
  Shape reduced = wanted;
  for (const Dimension& dim : wanted) {
    if (!outputs.contains(dim.name)) continue;
    const std::string name = (input.shape() - Shape{dim} + outputs).unused_name(dim.name);
    input = rename_dimension(input, dim, name);
    reduced = reduced.rename_dimension(dim, name);
  }

  if (const std::optional<Tensor>& given = options.kernel_weights) {
    // The product would silently sum over a dimension that only one side has.
    expect_within("dense: kernel_weights", reduced + outputs, given->shape());
    expect_within("dense: kernel_weights", given->shape(), input.shape() + outputs);
  }

  const VariableScope scope(x.graph(), options.name, "dense");
  if (!variable.initializer) {
    const auto fan_in = static_cast<double>(std::max<Index>(reduced.size(), 1));
    variable.initializer = initializers::truncated_normal(0, 1 / std::sqrt(fan_in));
  }
  const Tensor kernel =
      options.kernel_weights
          ? cast(*options.kernel_weights, x.dtype())
          : get_variable(x.mesh(), "kernel", experts + reduced + outputs, variable);
  Tensor y = einsum({input, kernel}, shape);
  if (options.use_bias) {
    variable.initializer = initializers::zeros();
    y = y + get_variable(x.mesh(), "bias", experts + outputs, variable);
  }
  return options.activation ? options.activation(y) : y;
}

}  // namespace einloom::layers
