#include "einloom/ops/sequence.h"

#include <algorithm>

#include "einloom/base/fail.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/indexing.h"
#include "einloom/ops/reductions.h"
#include "einloom/ops/reshape.h"
#include "einloom/ops/slicing.h"
#include "einloom/prim/cumulate.h"

namespace einloom {
namespace {

// Each block that a halo spans costs a few nodes.
constexpr Index kMostHaloBlocks = 1 << 12;
// The mean of so few entries is quicker as one elementwise formula than as a sum and a division.
constexpr Index kShortPool = 4;

Tensor with_halos(std::string_view operation, const Tensor& x, const DimensionRef& blocks_dim,
                  const DimensionRef& block_size_dim, Index halo_size, bool wrap, bool both_sides) {
  const Dimension& blocks = x.shape().get_dim_by_name(blocks_dim);
  const Dimension& block = x.shape().get_dim_by_name(block_size_dim);
  if (blocks == block) fail(R"({}: "{}" is given as both dimensions)", operation, block.name);
  if (halo_size == 0) return x;
  if (halo_size < 0 || (halo_size - 1) / kMostHaloBlocks >= block.size) {
    fail("{}: halo_size is {}, but must be from 0 up to {} blocks of size {}", operation, halo_size,
         kMostHaloBlocks, block.size);
  }
  const Index reach = divide_up(halo_size, block.size);
  std::vector<Tensor> parts;
  for (Index distance = -reach; distance <= (both_sides ? reach : 0); ++distance) {
    const Index width = std::min(block.size, halo_size - (std::abs(distance) - 1) * block.size);
    const Tensor margin = slice(x, distance < 0 ? block.size - width : 0, width, block);
    parts.push_back(shift(margin, -distance, blocks, wrap));
  }
  return concat(parts, block.name);
}

}  // namespace

Tensor cumsum(const Tensor& x, const DimensionRef& dim, const CumsumOptions& options) {
  const DType dtype = x.dtype() == DType::Bool ? DType::Int32 : x.dtype();
  if (is_complex(dtype)) {
    return complex(cumsum(real(x), dim, options), cumsum(imag(x), dim, options));
  }
  const bool is_narrow_integer = is_integer(dtype) && size_of(dtype) < 4;
  const Tensor wide = cast(x, is_narrow_integer ? DType::Int32 : accumulator_type(dtype));
  return cast(
      prim::cumulate(wide, x.shape().get_dim_by_name(dim), options.exclusive, options.reverse),
      dtype);
}

Tensor shift(const Tensor& x, Index offset, const DimensionRef& dim, bool wrap) {
  const Index size = x.shape().get_dim_by_name(dim).size;
  if (size == 0) return x;
  const Index bounded = wrap ? offset % size : std::clamp(offset, -size, size);
  if (bounded == 0) return x;
  const Index tail = bounded > 0 ? bounded : size + bounded;
  std::vector<Tensor> parts = split(x, dim, {size - tail, tail});
  if (Tensor& leaving = parts[bounded > 0 ? 1 : 0]; !wrap) leaving = zeros_like(leaving);
  return concat({parts[1], parts[0]}, dim.name);
}

Tensor dynamic_shift(const Tensor& x, const Tensor& offset, const DimensionRef& dim, bool wrap) {
  const Dimension& along = x.shape().get_dim_by_name(dim);
  expect_within("dynamic_shift", offset.shape(), x.shape() - Shape{along});
  if (!is_integer(offset.dtype())) {
    fail<TypeError>("dynamic_shift: the offset {} is {}, not an integer", to_string(offset),
                    name_of(offset.dtype()));
  }
  const Index size = along.size;
  if (size == 0) return x;
  // Offsets are first brought within ±size, so that no index overflows.
  const Tensor wide = offset.dtype() == DType::UInt64 ? offset : cast(offset, DType::Int64);
  const Tensor capped = cast(wrap ? wide % size : minimum(wide, size), DType::Int64);
  const DType dtype = size < (Index{1} << 30) ? DType::Int32 : DType::Int64;
  const Tensor steps = cast(maximum(capped, -size), dtype);
  const Tensor source = -steps + range(x.mesh(), along, dtype);
  return gather(x, wrap ? where(source < 0, source + size, source) : source, along, x.shape());
}

Tensor halo_exchange(const Tensor& x, const DimensionRef& blocks_dim,
                     const DimensionRef& block_size_dim, Index halo_size, bool wrap) {
  return with_halos("halo_exchange", x, blocks_dim, block_size_dim, halo_size, wrap, true);
}

Tensor left_halo_exchange(const Tensor& x, const DimensionRef& blocks_dim,
                          const DimensionRef& block_size_dim, Index halo_size, bool wrap) {
  return with_halos("left_halo_exchange", x, blocks_dim, block_size_dim, halo_size, wrap, false);
}

Tensor pool_tensor_1d(const Tensor& tensor, const DimensionRef& pool_dim,
                      const ReduceFunction& reduce_fn, Index pool_size) {
  const Dimension& dim = tensor.shape().get_dim_by_name(pool_dim);
  if (pool_size < 1 || dim.size % pool_size != 0) {
    fail(R"(pool_size is {}, but must be positive and divide dimension "{}" of size {})", pool_size,
         dim.name, dim.size);
  }
  const Dimension run{tensor.shape().unused_name("_pool"), pool_size};
  const Tensor runs = replace_dimensions(tensor, dim, {{dim.name, dim.size / pool_size}, run});
  if (reduce_fn) return reduce_fn(runs, run);
  if (pool_size > kShortPool) return reduce_mean(runs, {.reduced_dim = run});
  return narrow_like(add_n(unstack(widen(runs), run)) / pool_size, tensor);
}

Tensor stride_tensor_1d(const Tensor& tensor, const DimensionRef& pool_dim, Index pool_size) {
  return pool_tensor_1d(tensor, pool_dim, reduce_first, pool_size);
}

}  // namespace einloom
