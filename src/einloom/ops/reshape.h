#pragma once

// Operations that rearrange or rename dimensions. Where the new names have another layout, the data
// moves.

#include <optional>
#include <string>
#include <vector>

#include "einloom/ir/tensor.h"

namespace einloom {

/// The same elements, in C order.
Tensor reshape(const Tensor& x, const DimensionRefs& new_shape);
/// The same dimensions in another order.
Tensor transpose(const Tensor& x, const DimensionRefs& new_shape);
/// Repeats `x` along the dimensions of `new_shape` that it lacks.
Tensor broadcast(const Tensor& x, const DimensionRefs& new_shape);
Tensor rename_dimension(const Tensor& x, const DimensionRef& old_name, const std::string& new_name);

/// Puts `new_dims` in place of `old_dims`, which are consecutive and have as many elements.
Shape replace_dimensions(const Shape& shape, const DimensionRefs& old_dims, const Shape& new_dims);
Tensor replace_dimensions(const Tensor& x, const DimensionRefs& old_dims, const Shape& new_dims);

/// One dimension with as many entries as `dims` together, and by default the name of the first.
Dimension combined_dimension(const Shape& dims, const std::optional<std::string>& name = {});

/// The same sizes, under names that no layout splits.
Shape anonymous_shape(const Shape& shape);
/// `x` under such names, and so whole on every processor.
Tensor anonymize(const Tensor& x);

/// `x` on another mesh of its graph. An absent or empty entry of `dim_names` keeps the old name.
Tensor replace_mesh(const Tensor& x, const Mesh& mesh,
                    const std::vector<std::optional<std::string>>& dim_names = {});

}  // namespace einloom
