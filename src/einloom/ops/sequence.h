#pragma once

// Operations that mix the entries along one dimension with their neighbours.

#include <functional>

#include "einloom/ir/tensor.h"

namespace einloom {

struct CumsumOptions {
  bool exclusive = false;  ///< Each sum stops short of its own element.
  bool reverse = false;    ///< The sums run from the end.
};

/// Running sums, kept in float64 for floats. Bools are counted, as int32.
Tensor cumsum(const Tensor& x, const DimensionRef& dim, const CumsumOptions& options = {});

/// y[i] = x[i - offset]. What leaves at one end enters at the other if `wrap`; otherwise zeros do.
Tensor shift(const Tensor& x, Index offset, const DimensionRef& dim, bool wrap);

/// As shift, by integers that have any of x's other dimensions.
Tensor dynamic_shift(const Tensor& x, const Tensor& offset, const DimensionRef& dim, bool wrap);

/// For a sequence that is cut into blocks: extends each block by the `halo_size` entries before it
/// and after it, which may span several blocks.
Tensor halo_exchange(const Tensor& x, const DimensionRef& blocks_dim,
                     const DimensionRef& block_size_dim, Index halo_size, bool wrap = false);
/// The same with only the entries before each block.
Tensor left_halo_exchange(const Tensor& x, const DimensionRef& blocks_dim,
                          const DimensionRef& block_size_dim, Index halo_size, bool wrap = false);

using ReduceFunction = std::function<Tensor(const Tensor& x, const Dimension& reduced_dim)>;

/// Reduces each run of `pool_size` entries, which must divide the dimension; by default to its
/// mean.
Tensor pool_tensor_1d(const Tensor& tensor, const DimensionRef& pool_dim,
                      const ReduceFunction& reduce_fn = {}, Index pool_size = 2);
/// The first entry of each such run.
Tensor stride_tensor_1d(const Tensor& tensor, const DimensionRef& pool_dim, Index pool_size = 2);

}  // namespace einloom
