#include "einloom/ops/indexing.h"

#include "einloom/base/fail.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/reshape.h"
#include "einloom/prim/gather.h"
#include "einloom/prim/input.h"
#include "einloom/prim/map.h"
#include "einloom/prim/reduce.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

// From this length on, clearing a row and setting one element beats comparing every position.
constexpr Index kLongHotRow = 256;

}  // namespace

Tensor one_hot(const Tensor& indices, const Dimension& output_dim, const OneHotOptions& options) {
  if (!is_integer(indices.dtype())) {
    fail<TypeError>("one_hot: the indices {} are {}, not integers", to_string(indices),
                    name_of(indices.dtype()));
  }
  const Mesh mesh = indices.mesh();
  const Shape shape = indices.shape() + Shape{output_dim};
  if (output_dim.size >= kLongHotRow && options.off_value.as<std::complex<double>>() == 0.0 &&
      size_of(options.dtype) >= 4) {
    return prim::scatter(prim::scalar(mesh, options.on_value, options.dtype), indices, output_dim,
                         shape);
  }
  const DType index_type = output_dim.size < (Index{1} << 31) ? DType::Int32 : DType::Int64;
  const Tensor labels = size_of(indices.dtype()) <= size_of(index_type)
                            ? indices
                            : minimum(maximum(cast(indices, DType::Int64), -1), output_dim.size);
  const Tensor is_hot =
      equal(prim::broadcast(cast(labels, index_type), shape), range(mesh, output_dim, index_type));
  return where(is_hot, prim::scalar(mesh, options.on_value, options.dtype),
               prim::scalar(mesh, options.off_value, options.dtype));
}

Tensor gather(const Tensor& weights, const Tensor& indices, const DimensionRef& dim,
              const std::optional<DimensionRefs>& output_shape) {
  Dimension hot = weights.shape().get_dim_by_name(dim);
  const Shape all = merge("gather", indices.shape(), weights.shape() - Shape{hot});
  const Shape shape = output_shape ? output_shape->within("gather", all) : all;
  // The indices may have a dimension of the same name, as a permutation does.
  hot.name = all.unused_name(hot.name);
  const Tensor table = rename_dimension(weights, dim, hot.name);
  if (shape.ndims() == all.ndims()) return prim::gather(table, indices, hot, shape);
  return prim::reduce(prim::gather(table, indices, hot, all), shape);
}

Tensor scatter_add(const Tensor& updates, const Tensor& indices, const Dimension& dim,
                   const std::optional<DimensionRefs>& output_shape) {
  const Shape all = merge("scatter_add", indices.shape(), updates.shape());
  const Shape others = all.contains(dim.name) ? all - Shape{all.get_dim_by_name(dim.name)} : all;
  const Shape shape = output_shape ? output_shape->resolve(Shape{dim} + others)
                                   : Shape{dim} + (updates.shape() - indices.shape());
  const Dimension hot{all.unused_name(dim.name), dim.size};
  return prim::rename(prim::scatter(updates, indices, hot, shape.rename_dimension(dim, hot.name)),
                      shape);
}

}  // namespace einloom
