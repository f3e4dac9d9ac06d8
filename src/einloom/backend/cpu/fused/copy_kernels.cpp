// Kernels that copy a tile.

#include <array>
#include <bit>
#include <cstdlib>

#include "einloom/backend/cpu/fused/kernels.h"
#include "einloom/base/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/fused/copy_kernels.cpp"
#include <hwy/foreach_target.h>

#include "einloom/backend/cpu/fused/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::fused::HWY_NAMESPACE {
namespace {

template <class T>
void copy_elements(void* out, TileStrides out_strides, const void* in, TileStrides in_strides,
                   Index rows, Index columns) {
  for (Index row = 0; row < rows; ++row) {
    T* to = static_cast<T*>(out) + row * out_strides.row;
    const T* from = static_cast<const T*>(in) + row * in_strides.row;
#pragma GCC unroll 4
    for (Index i = 0; i < columns; ++i) to[i * out_strides.column] = from[i * in_strides.column];
  }
}

/// With a fixed stride, the compiler vectorises the copy.
template <class T>
void copy_every_other(T* HWY_RESTRICT to, const T* HWY_RESTRICT from, Index count) {
  for (Index i = 0; i < count; ++i) to[i] = from[2 * i];
}

/// Copies contiguous rows, or else fills each with one value.
template <class T, bool Fill>
void copy_rows(T* to, Index to_stride, const T* from, Index from_stride, Index rows,
               Index columns) {
  const Tag<T> d;
  const Index rest = columns % kLanes<T>;
  const Index whole = columns - rest;
  // Rows of a vector or two are too short for an inner loop.
  if (columns <= 2 * kLanes<T> && (rest == 0 || kHasMaskedMemory)) {
    for (Index i = 0; i < columns; i += kLanes<T>) {
      const Index count = std::min(kLanes<T>, columns - i);
#pragma GCC unroll 4
      for (Index row = 0; row < rows; ++row) {
        const T* source = from + row * from_stride;
        T* target = to + row * to_stride + i;
        if (count == kLanes<T>) {
          hn::StoreU(Fill ? hn::Set(d, *source) : hn::LoadU(d, source + i), d, target);
        } else {
          store_first(Fill ? hn::Set(d, *source) : load_first(source + i, count), target, count);
        }
      }
    }
    return;
  }
  for (Index row = 0; row < rows; ++row, to += to_stride, from += from_stride) {
    const Vector<T> first = hn::Set(d, *from);
    for (Index i = 0; i < whole; i += kLanes<T>) {
      hn::StoreU(Fill ? first : hn::LoadU(d, from + i), d, to + i);
    }
    if (rest == 0) continue;
    if constexpr (kHasMaskedMemory) {
      store_first(Fill ? first : load_first(from + whole, rest), to + whole, rest);
    } else if (const Index last = columns - kLanes<T>; last > 0) {
      hn::StoreU(Fill ? first : hn::LoadU(d, from + last), d, to + last);
    } else {
      copy_elements<T>(to, {0, 1}, from, {0, Fill ? 0 : 1}, 1, rest);
    }
  }
}

/// to[row][column] = from[column][row], in squares whose sides are 16 bytes.
template <class T>
void transpose(T* to, Index to_stride, const T* from, Index from_stride, Index rows,
               Index columns) {
  Index whole_rows = 0;
  Index whole_columns = 0;
#if HWY_TARGET != HWY_SCALAR
  constexpr Index kSide = 16 / sizeof(T);
  const hn::FixedTag<T, kSide> d;
  whole_rows = rows - rows % kSide;
  whole_columns = columns - columns % kSide;
  for (Index column = 0; column < whole_columns; column += kSide) {
    for (Index row = 0; row < whole_rows; row += kSide) {
      std::array<hn::Vec<decltype(d)>, kSide> square;
      for (Index i = 0; i < kSide; ++i)
        square[i] = hn::LoadU(d, from + (column + i) * from_stride + row);
#pragma GCC unroll 4
      for (Index round = 1; round < kSide; round *= 2) {
        const auto old = square;
        for (Index i = 0; i < kSide / 2; ++i) {
          square[2 * i] = hn::InterleaveLower(d, old[i], old[i + kSide / 2]);
          square[2 * i + 1] = hn::InterleaveUpper(d, old[i], old[i + kSide / 2]);
        }
      }
      for (Index i = 0; i < kSide; ++i)
        hn::StoreU(square[i], d, to + (row + i) * to_stride + column);
    }
  }
#endif
  copy_elements<T>(to + whole_rows * to_stride, {to_stride, 1}, from + whole_rows, {1, from_stride},
                   rows - whole_rows, columns);
  copy_elements<T>(to + whole_columns, {1, to_stride}, from + whole_columns * from_stride,
                   {from_stride, 1}, columns - whole_columns, whole_rows);
}

template <class T>
void copy(void* out, TileStrides out_strides, const void* in, TileStrides in_strides, Index rows,
          Index columns) {
  // These two are done for each row of many loops.
  if (rows == 1 && columns == 1) {
    *static_cast<T*>(out) = *static_cast<const T*>(in);
    return;
  }
  if (rows == 1 && columns == kUniformCopies && in_strides.column == 0 && out_strides.column == 1) {
    std::fill_n(static_cast<T*>(out), kUniformCopies, T{*static_cast<const T*>(in)});
    return;
  }
  if (rows > 1 && out_strides.row == 1 && (out_strides.column != 1 || columns == 1)) {
    std::swap(rows, columns);
    std::swap(out_strides.row, out_strides.column);
    std::swap(in_strides.row, in_strides.column);
  }
  T* to = static_cast<T*>(out);
  const T* from = static_cast<const T*>(in);
  const bool dense = out_strides.column == 1;
  if (dense && in_strides.column == 1) {
    copy_rows<T, false>(to, out_strides.row, from, in_strides.row, rows, columns);
  } else if (dense && in_strides.column == 0) {
    copy_rows<T, true>(to, out_strides.row, from, in_strides.row, rows, columns);
  } else if (dense && in_strides.row == 1) {
    transpose(to, out_strides.row, from, in_strides.column, rows, columns);
  } else if (dense && in_strides.column == 2) {
    for (Index row = 0; row < rows; ++row) {
      copy_every_other(to + row * out_strides.row, from + row * in_strides.row, columns);
    }
  } else {
    copy_elements<T>(out, out_strides, in, in_strides, rows, columns);
  }
}

// Only whole cache lines are streamed, since a partial one would cost a read after all.
template <Index kElementBytes>
void stream(void* out, TileStrides, const void* in, TileStrides, Index rows, Index columns) {
  const Tag<std::uint8_t> d;
  auto* to = static_cast<std::uint8_t*>(out);
  const auto* from = static_cast<const std::uint8_t*>(in);
  const Index bytes = rows * columns * kElementBytes;
  const auto begin = std::min<Index>(bytes, -reinterpret_cast<std::uintptr_t>(out) % kAlignment);
  const Index end = bytes - (bytes - begin) % kAlignment;
  std::copy(from, from + begin, to);
  for (Index i = begin; i < end; i += kLanes<std::uint8_t>)
    hn::Stream(hn::LoadU(d, from + i), d, to + i);
  std::copy(from + end, from + bytes, to + end);
}

}  // namespace

CopyFunction find_streaming_function(int element_bytes) {
  constexpr std::array kByWidth{stream<1>, stream<2>, stream<4>, stream<8>, stream<16>};
  return kByWidth[std::countr_zero(static_cast<unsigned>(element_bytes))];
}

CopyFunction find_copy_function(int element_bytes) {
  constexpr std::array kByWidth{copy<std::uint8_t>, copy<std::uint16_t>, copy<std::uint32_t>,
                                copy<std::uint64_t>, copy_elements<std::array<std::uint64_t, 2>>};
  return kByWidth[std::countr_zero(static_cast<unsigned>(element_bytes))];
}

}  // namespace einloom::cpu::fused::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::fused {

HWY_EXPORT(find_copy_function);
HWY_EXPORT(find_streaming_function);

CopyFunction find_streaming_kernel(int element_bytes) {
  return HWY_DYNAMIC_DISPATCH(find_streaming_function)(element_bytes);
}

CopyFunction find_copy_kernel(int element_bytes) {
  return HWY_DYNAMIC_DISPATCH(find_copy_function)(element_bytes);
}

}  // namespace einloom::cpu::fused
#endif
