#include "einloom/ops/reshape.h"

#include <algorithm>

#include "einloom/base/fail.h"
#include "einloom/prim/reduce.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

// The position in C order within the axes from `begin` up to `end`.
IndexExpr flat_position(const Shape& shape, int begin, int end) {
  IndexExpr position;
  Index stride = 1;
  for (int axis = end; axis-- > begin; stride *= shape[axis].size) {
    if (shape[axis].size > 1) position.terms.push_back({axis, stride});
  }
  std::ranges::reverse(position.terms);
  return position;
}

}  // namespace

Tensor reshape(const Tensor& x, const DimensionRefs& new_shape) {
  const Shape& from = x.shape();
  const Shape to = new_shape.resolve(from);
  if (from.size() != to.size()) {
    fail("reshape: {} has {} elements, but {} has {}", to_string(x), from.size(), to_string(to),
         to.size());
  }
  if (from.to_integer_list() == to.to_integer_list()) return prim::rename(x, to);
  if (to.size() == 0) {
    return prim::broadcast(prim::reduce(x, {}), to);  // No elements, yet a path for the gradient.
  }

  // Cut both shapes into the shortest runs of axes that have equal sizes. Each of x's runs is
  // flattened into one axis, which is then split into the new run.
  std::vector<Dimension> flat;
  IndexMap flatten;
  IndexMap split;
  const auto skip_units = [](const Shape& shape, int axis) {
    while (axis < shape.ndims() && shape[axis].size == 1) ++axis;
    return axis;
  };
  for (int i = skip_units(from, 0), j = skip_units(to, 0); i < from.ndims();) {
    int i_end = i + 1;
    int j_end = j + 1;
    Index size = from[i].size;
    for (Index other = to[j].size; size != other;) {
      size < other ? size *= from[i_end++].size : other *= to[j_end++].size;
    }
    flat.push_back({to[j].name, size});
    flatten.push_back(flat_position(from, i, i_end));
    split.push_back(flat_position(to, j, j_end));
    i = skip_units(from, i_end);
    j = skip_units(to, j_end);
  }
  if (const auto inverse =
          invert_permutation(flatten, from.to_integer_list(), Shape(flat).to_integer_list())) {
    return prim::view(x, to, compose(*inverse, split));
  }
  return prim::view(prim::unview(x, flat, flatten), to, split);
}

Tensor transpose(const Tensor& x, const DimensionRefs& new_shape) {
  const Shape shape = new_shape.within("transpose", x.shape());
  expect_within("transpose", x.shape(), shape);
  return prim::broadcast(x, shape);
}

Tensor broadcast(const Tensor& x, const DimensionRefs& new_shape) {
  return prim::broadcast(x, new_shape.resolve(x.shape()));
}

Tensor rename_dimension(const Tensor& x, const DimensionRef& old_name,
                        const std::string& new_name) {
  return prim::rename(x, x.shape().rename_dimension(old_name, new_name));
}

Shape replace_dimensions(const Shape& shape, const DimensionRefs& old_dims, const Shape& new_dims) {
  const Shape old = old_dims.within("replace_dimensions", shape);
  std::vector<Dimension> dims = shape.dims();
  const auto run = std::ranges::search(dims, old);
  if (run.empty()) {
    fail("replace_dimensions: {} is not a run of dimensions of {}", to_string(old),
         to_string(shape));
  }
  if (old.size() != new_dims.size()) {
    fail("replace_dimensions: {} has {} elements, but {} has {}", to_string(old), old.size(),
         to_string(new_dims), new_dims.size());
  }
  dims.insert(dims.erase(run.begin(), run.end()), new_dims.begin(), new_dims.end());
  return dims;
}

Tensor replace_dimensions(const Tensor& x, const DimensionRefs& old_dims, const Shape& new_dims) {
  return reshape(x, replace_dimensions(x.shape(), old_dims, new_dims));
}

Dimension combined_dimension(const Shape& dims, const std::optional<std::string>& name) {
  if (dims.ndims() == 0) fail("combined_dimension: the list of dimensions is empty");
  return {name.value_or(dims[0].name), dims.size()};
}

Shape anonymous_shape(const Shape& shape) {
  std::vector<Dimension> dims = shape.dims();
  for (int axis = 0; axis < shape.ndims(); ++axis) {
    dims[axis].name = fmt::format("_anonymous_{}", axis);
  }
  return dims;
}

Tensor anonymize(const Tensor& x) { return prim::rename(x, anonymous_shape(x.shape())); }

Tensor replace_mesh(const Tensor& x, const Mesh& mesh,
                    const std::vector<std::optional<std::string>>& dim_names) {
  std::vector<Dimension> dims = x.shape().dims();
  if (!dim_names.empty() && dim_names.size() != dims.size()) {
    fail("replace_mesh: {} names for the {} dimensions of {}", dim_names.size(), dims.size(),
         to_string(x));
  }
  for (std::size_t axis = 0; axis < dim_names.size(); ++axis) {
    const std::string name = dim_names[axis].value_or("");
    if (!name.empty()) dims[axis].name = name;
  }
  return prim::view(x, dims, identity_map(x.shape().ndims()), mesh);
}

}  // namespace einloom
