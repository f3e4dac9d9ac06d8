#include "einloom/ops/slicing.h"

#include <algorithm>

#include "einloom/base/fail.h"
#include "einloom/prim/concat.h"
#include "einloom/prim/input.h"
#include "einloom/prim/map.h"
#include "einloom/prim/split.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

IndexMap shifted_along(const Shape& shape, int axis, Index offset) {
  IndexMap map = identity_map(shape.ndims());
  map[axis].offset = offset;
  return map;
}

Tensor join(const std::vector<Tensor>& xs, const std::string& name, const std::string& new_name) {
  const DType dtype = prim::common_type({xs.begin(), xs.end()});
  std::vector<Tensor> operands;
  operands.reserve(xs.size());
  for (const Tensor& x : xs) operands.push_back(cast(x, dtype));
  return prim::concat(operands, name, new_name);
}

// Each part is a value of the graph, at several hundred bytes.
constexpr Index kMostTensors = 1 << 20;

Extents equal_parts(std::string_view operation, Index count, Index size) {
  if (count > kMostTensors) {
    fail("{}: {} tensors are too many; the limit is {}", operation, count, kMostTensors);
  }
  Extents sizes(count, size);
  return sizes;
}

}  // namespace

Tensor slice(const Tensor& x, Index begin, Index size, const DimensionRef& slice_dim_name) {
  const int axis = x.shape().axis_of(slice_dim_name);
  if (begin < 0 || size < 0 || size > x.shape()[axis].size - begin) {
    fail(R"(slice: {} entries from {} on don't fit dimension "{}" of {})", size, begin,
         slice_dim_name.name, to_string(x));
  }
  return prim::view(x, x.shape().resize_dimension(slice_dim_name, size),
                    shifted_along(x.shape(), axis, begin));
}

Tensor pad(const Tensor& x, std::pair<Index, Index> paddings, const DimensionRef& dim_name,
           Scalar value) {
  const auto [before, after] = paddings;
  const int axis = x.shape().axis_of(dim_name);
  Index size = x.shape()[axis].size;
  if (before < 0 || after < 0 || __builtin_add_overflow(size, before, &size) ||
      __builtin_add_overflow(size, after, &size)) {
    fail("pad: the paddings {} and {} are negative or too large", before, after);
  }
  value = prim::held_by(x.dtype(), value);
  if (before == 0 && after == 0) return x;
  return prim::unview(x, x.shape().resize_dimension(dim_name, size),
                      shifted_along(x.shape(), axis, before), value);
}

Tensor concat(const std::vector<Tensor>& xs, const std::string& concat_dim_name) {
  if (xs.empty()) fail("concat: the list of tensors is empty");
  return join(xs, concat_dim_name, concat_dim_name);
}

std::vector<Tensor> split(const Tensor& x, const DimensionRef& split_dim, const Extents& sizes) {
  const int axis = x.shape().axis_of(split_dim);
  Index left = x.shape()[axis].size;
  for (const Index size : sizes) left = size < 0 || size > left ? -1 : left - size;
  if (left != 0) {
    fail(R"(split: the sizes {} are negative or don't add up to dimension "{}" of {})",
         to_string(sizes), split_dim.name, to_string(x));
  }
  return prim::split(x, axis, sizes, split_dim.name);
}

std::vector<Tensor> split(const Tensor& x, const DimensionRef& split_dim, Index count) {
  const Index size = x.shape().get_dim_by_name(split_dim).size;
  if (count < 1 || size % count != 0) {
    fail(R"(split: dimension "{}" of {} can't be cut into {} equal parts)", split_dim.name,
         to_string(x), count);
  }
  return split(x, split_dim, equal_parts("split", count, size / count));
}

// In stack and unstack the entries' dimension of size 1 has a name that no layout splits, which
// would move each entry to the first processor.

Tensor stack(const std::vector<Tensor>& xs, const std::string& dim_name, int axis) {
  if (xs.empty()) fail("stack: the list of tensors is empty");
  const Shape& shape = xs[0].shape();
  const int rank = shape.ndims() + 1;
  if (axis < -rank || axis >= rank) fail("stack: a result of rank {} has no axis {}", rank, axis);
  const Dimension unit{shape.unused_name("_entry"), 1};
  std::vector<Dimension> dims = shape.dims();
  dims.insert(dims.begin() + (axis + rank) % rank, unit);
  std::vector<Tensor> entries;
  entries.reserve(xs.size());
  for (const Tensor& x : xs) {
    if (!std::ranges::is_permutation(x.shape(), shape)) {
      fail("stack: {} and {} have different dimensions", to_string(xs[0]), to_string(x));
    }
    entries.push_back(prim::broadcast(x, dims));
  }
  return join(entries, unit.name, dim_name);
}

std::vector<Tensor> unstack(const Tensor& x, const DimensionRef& dim) {
  const int axis = x.shape().axis_of(dim);
  const std::string unit = x.shape().unused_name("_entry");
  std::vector<Tensor> entries =
      prim::split(x, axis, equal_parts("unstack", x.shape()[axis].size, 1), unit);
  for (Tensor& entry : entries) entry = reduce_first(entry, unit);
  return entries;
}

Tensor reduce_first(const Tensor& tensor, const DimensionRef& reduced_dim) {
  const int axis = tensor.shape().axis_of(reduced_dim);
  const Dimension& dim = tensor.shape()[axis];
  if (dim.size == 0) fail(R"(reduce_first: dimension "{}" is empty)", dim.name);
  IndexMap map = identity_map(tensor.shape().ndims() - 1);
  map.insert(map.begin() + axis, IndexExpr());
  return prim::view(tensor, tensor.shape() - Shape{dim}, map);
}

Tensor sliding_window(const Tensor& x, const DimensionRef& dim, const Dimension& window_dim,
                      Index stride, Index dilation) {
  const int axis = x.shape().axis_of(dim);
  const Index size = x.shape()[axis].size;
  if (stride < 1 || dilation < 1 || window_dim.size < 1) {
    fail("sliding_window: the window's size {}, stride {} and dilation {} must be positive",
         window_dim.size, stride, dilation);
  }
  if (size == 0 || window_dim.size - 1 > (size - 1) / dilation) {
    fail(R"(sliding_window: a window of {} with dilation {} doesn't fit dimension "{}" of {})",
         window_dim.size, dilation, dim.name, to_string(x));
  }
  std::vector<Dimension> dims = x.shape().dims();
  dims[axis].size = (size - 1 - (window_dim.size - 1) * dilation) / stride + 1;
  dims.insert(dims.begin() + axis + 1, window_dim);
  IndexMap map = identity_map(static_cast<int>(dims.size()));
  map.erase(map.begin() + axis + 1);
  map[axis].terms = {{axis, std::min(stride, size)}, {axis + 1, std::min(dilation, size)}};
  return prim::view(x, dims, map);
}

}  // namespace einloom
