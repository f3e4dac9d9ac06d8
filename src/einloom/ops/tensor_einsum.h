#pragma once

// einsum with an equation, and dot_general, on graph tensors. They match axes by position, and not
// by name. Each dimension of the result is named after the first operand axis that it comes from,
// with a suffix ("_1", "_2", …) if an earlier one has that name.

#include <string_view>
#include <vector>

#include "einloom/ir/tensor.h"
#include "einloom/ops/einsum/dot_rules.h"
#include "einloom/ops/einsum/order.h"
#include "einloom/ops/einsum/types.h"

namespace einloom {

/// As in EinsumOptions.
struct TensorEinsumOptions {
  std::optional<DType> dtype;
  Casting casting = Casting::Safe;
  OrderOptions optimize;
};

/// As the einsum on arrays.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands,
              const TensorEinsumOptions& options = {});

/// As the dot_general on arrays.
Tensor dot_general(const Tensor& lhs, const Tensor& rhs, const DotDimensions& dimensions,
                   const DotOptions& options = {});

}  // namespace einloom
