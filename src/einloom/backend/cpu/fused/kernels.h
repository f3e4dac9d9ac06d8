#pragma once

// The precompiled loops from which a fused program is put together. Each lookup answers for the
// instruction set in use. No kernel touches memory past the elements that it is given.

#include "einloom/base/combiner.h"
#include "einloom/base/extents.h"
#include "einloom/prim/scalar_function.h"

namespace einloom::cpu::fused {

/// A value that is the same throughout a tile is kept as this many copies: the most that a vector
/// of floats holds.
inline constexpr Index kUniformCopies = 16;

/// out[i] = f(a[i], b[i], c[i]). `out` may be an operand of the same width. Bit k of `uniform` says
/// that operand k is only kUniformCopies copies of one value.
using MapFunction = void (*)(void* out, const void* a, const void* b, const void* c, Index count,
                             unsigned uniform);

struct MapKernel {
  MapFunction run = nullptr;
  bool takes_uniform = false;  ///< If not, `uniform` must be 0.
};

/// Functions of floats and complex numbers that have hand-written vector code, or else nothing.
MapKernel find_vector_kernel(ScalarFunction function, DType operand);

/// Other casts go by way of float32, or of a complex type's parts.
constexpr bool has_cast_kernel(DType from, DType to) {
  if (is_half(from)) return to == DType::Float32;
  // The integers that float32 would round are all beyond float16.
  if (is_half(to))
    return is_integer(from) ? to == DType::BFloat16 && size_of(from) >= 4 : is_float(from);
  if (is_complex(from) == is_complex(to) || to == DType::Bool) return true;
  return real_type(from) == real_type(to);
}

constexpr bool changes_only_sign(ScalarFunction function) {
  return function == ScalarFunction::Negative || function == ScalarFunction::Abs;
}

/// Of half types, only Cast, Where and changes of sign have kernels. Throws TypeError if the
/// function isn't defined on `operand`, which for Where is the type selected.
MapKernel find_map_kernel(ScalarFunction function, DType operand, DType result);

/// out[r] combines row r of a matrix that has at least one column. Half types give float32.
using ReduceFunction = void (*)(void* out, const void* in, Index row_stride, Index rows,
                                Index columns);
ReduceFunction find_reduce_kernel(Combiner combiner, DType dtype);

/// Combines each element of `totals` with those of kFoldedRows rows, which are read side by side to
/// keep more loads in flight. For float types; the totals of halves are float32.
inline constexpr Index kFoldedRows = 8;
using FoldFunction = void (*)(void* totals, const void* const* rows, Index columns);
FoldFunction find_fold_kernel(Combiner combiner, DType dtype);

/// The distances, in elements, between the rows and between the columns of a tile.
struct TileStrides {
  Index row = 0;
  Index column = 0;
};

/// Copies a tile, which broadcasts or transposes it if the strides say so.
using CopyFunction = void (*)(void* out, TileStrides out_strides, const void* in,
                              TileStrides in_strides, Index rows, Index columns);
CopyFunction find_copy_kernel(int element_bytes);
/// For dense tiles only. It writes past the caches, which spares reading what it overwrites. Other
/// threads see that only after hwy::FlushStream.
CopyFunction find_streaming_kernel(int element_bytes);

/// Fills a dense tile of int64 with start + row · strides.row + column · strides.column.
using PositionFunction = void (*)(void* out, std::uint64_t start, TileStrides strides, Index rows,
                                  Index columns);
PositionFunction find_position_kernel();

}  // namespace einloom::cpu::fused
