#include "einloom/ops/slicing.h"

#include <algorithm>

#include "einloom/base/fail.h"
#include "einloom/prim/concat.h"
#include "einloom/prim/map.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

IndexMap shifted_along(const Shape& shape, int axis, Index offset) {
  IndexMap map = identity_map(shape.ndims());
  map[axis].offset = offset;
  return map;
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
  if (before == 0 && after == 0) return x;
  return prim::unview(x, x.shape().resize_dimension(dim_name, size),
                      shifted_along(x.shape(), axis, before), value);
}

Tensor concat(const std::vector<Tensor>& xs, const std::string& concat_dim_name) {
  if (xs.empty()) fail("concat: the list of tensors is empty");
  const DType dtype = prim::common_type({xs.begin(), xs.end()});
  std::vector<Tensor> operands;
  operands.reserve(xs.size());
  for (const Tensor& x : xs) operands.push_back(cast(x, dtype));
  return prim::concat(operands, concat_dim_name);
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
