#include "einloom/ops/selection.h"

#include <limits>

#include "einloom/base/fail.h"
#include "einloom/ops/indexing.h"
#include "einloom/ops/reshape.h"
#include "einloom/ops/slicing.h"
#include "einloom/prim/map.h"
#include "einloom/prim/top_k.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

// From this many results on, and this share of the dimension, gathering a split dimension is
// cheaper than sorting and merging the candidates of each part.
constexpr Index kManyResults = 64;
constexpr Index kShareOfManyResults = 16;

// Elements in the same order, in a type that the primitive takes.
Tensor sort_keys(std::string_view operation, const Tensor& x) {
  const DType dtype = x.dtype();
  if (is_complex(dtype)) fail<TypeError>("{}: complex numbers have no order", operation);
  if (is_float(dtype)) return cast(x, accumulator_type(dtype));
  if (dtype == DType::UInt64) return cast(x, DType::Int64) + std::numeric_limits<Index>::min();
  return cast(x, promote(dtype, DType::Int32));
}

// The last dimension has a name of its own, which no layout rule splits.
Tensor best_positions(std::string_view operation, const Tensor& keys, const Dimension& dim,
                      Index count, bool last_only) {
  if (dim.size > std::numeric_limits<std::int32_t>::max()) {
    fail(R"({}: dimension "{}" has size {}; the limit is 2^31 - 1)", operation, dim.name, dim.size);
  }
  const Dimension rank{keys.shape().unused_name("_rank"), count};
  if (count < std::max(kManyResults, dim.size / kShareOfManyResults)) {
    return prim::top_positions(keys, dim, rank, last_only);
  }
  const Dimension whole{keys.shape().unused_name("_searched"), dim.size};
  return prim::top_positions(rename_dimension(keys, dim, whole.name), whole, rank, last_only);
}

Tensor nth_element(std::string_view operation, const Tensor& x, Index n,
                   const DimensionRef& reduced_dim, bool from_smallest) {
  const Dimension& dim = x.shape().get_dim_by_name(reduced_dim);
  if (n < 0 || n >= dim.size) {
    fail(R"({}: n is {}, but counts from 0 along dimension "{}" of size {})", operation, n,
         dim.name, dim.size);
  }
  Tensor keys = sort_keys(operation, x);
  if (from_smallest) keys = is_float(keys.dtype()) ? -keys : -1 - keys;  // Neither overflows.
  const Tensor positions = best_positions(operation, keys, dim, n + 1, true);
  const Dimension& rank = positions.shape().dims().back();
  return gather(x, reduce_first(slice(positions, n, 1, rank), rank.name), dim);
}

}  // namespace

std::pair<Tensor, Tensor> top_k(const Tensor& x, const DimensionRef& reduced_dim,
                                const Dimension& k_dim) {
  const Dimension& dim = x.shape().get_dim_by_name(reduced_dim);
  const Shape shape = (x.shape() - Shape{dim}) + Shape{k_dim};
  if (k_dim.size > dim.size) {
    fail(R"(top_k: k is {}, but dimension "{}" has size {})", k_dim.size, dim.name, dim.size);
  }
  const Tensor positions = best_positions("top_k", sort_keys("top_k", x), dim, k_dim.size, false);
  return {prim::rename(gather(x, positions, dim), shape), prim::rename(positions, shape)};
}

Tensor nth_largest_element(const Tensor& x, Index n, const DimensionRef& reduced_dim) {
  return nth_element("nth_largest_element", x, n, reduced_dim, false);
}

Tensor nth_smallest_element(const Tensor& x, Index n, const DimensionRef& reduced_dim) {
  return nth_element("nth_smallest_element", x, n, reduced_dim, true);
}

}  // namespace einloom
