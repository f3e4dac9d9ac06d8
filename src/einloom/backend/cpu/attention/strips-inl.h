// Arithmetic on strips. A strip has a row for each key that a block of queries may see, and a lane
// for each query, so a softmax never crosses lanes. Included once per Highway target.

#if defined(EINLOOM_ATTENTION_STRIPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef EINLOOM_ATTENTION_STRIPS_INL_H
#undef EINLOOM_ATTENTION_STRIPS_INL_H
#else
#define EINLOOM_ATTENTION_STRIPS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <limits>

#include "einloom/backend/cpu/fused/real_math-inl.h"
#include "einloom/base/element.h"

#ifndef EINLOOM_UNROLL
#define EINLOOM_UNROLL _Pragma("GCC unroll 8")
#endif

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::attention::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
namespace math = fused::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

inline constexpr Index kLanes = math::kLanes<float>;
/// The queries of a block. Wider blocks would waste more along a causal mask's diagonal.
inline constexpr Index kWidth = 2 * kLanes;
/// The rows of a tile of sums, which takes half of the registers.
inline constexpr Index kRows = std::min<Index>(kWidth, HWY_TARGET == HWY_AVX2 ? 4 : 8);
inline constexpr float kHidden = -std::numeric_limits<float>::infinity();

HWY_INLINE Vector load(const float* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Tag(), to); }
HWY_INLINE Vector repeat(float value) { return hn::Set(Tag(), value); }

struct Matrix {
  float* data;
  Index row;
  Index column = 1;

  Matrix from_row(Index first) const { return {data + first * row, row, column}; }
  Matrix transposed() const { return {data, column, row}; }
};

/// c = a · b, or c += a · b, in whole tiles of kRows by kWidth. Rows of b and c are contiguous.
template <bool kAdds>
HWY_NOINLINE void multiply(Matrix a, Matrix b, Matrix c, Index rows, Index depth, Index columns) {
  for (Index column = 0; column < columns; column += kWidth) {
    for (Index row = 0; row < rows; row += kRows) {
      Vector sums[kRows][2];
      EINLOOM_UNROLL for (auto& pair : sums) pair[0] = pair[1] = hn::Zero(Tag());
      const float* left = a.data + row * a.row;
      const float* right = b.data + column;
      Index steps = depth;
      do {
        const Vector first = load(right);
        const Vector second = load(right + kLanes);
        EINLOOM_UNROLL for (int r = 0; r < kRows; ++r) {
          const Vector factor = repeat(left[r * a.row]);
          sums[r][0] = hn::MulAdd(factor, first, sums[r][0]);
          sums[r][1] = hn::MulAdd(factor, second, sums[r][1]);
        }
        left += a.column;
        right += b.row;
      } while (--steps > 0);
      float* out = c.data + row * c.row + column;
      EINLOOM_UNROLL for (int r = 0; r < kRows; ++r, out += c.row) {
        store(kAdds ? sums[r][0] + load(out) : sums[r][0], out);
        store(kAdds ? sums[r][1] + load(out + kLanes) : sums[r][1], out + kLanes);
      }
    }
  }
}

/// c[r][s] += Σ a[r][n] · b[s][n], for `count` elements in whole vectors.
HWY_NOINLINE inline void add_row_products(Matrix a, Index a_rows, Matrix b, Index b_rows, Matrix c,
                                          Index count) {
  constexpr int kSide = 4;
  for (Index r0 = 0; r0 < a_rows; r0 += kSide) {
    for (Index s0 = 0; s0 < b_rows; s0 += kSide) {
      const float* left[kSide];
      const float* right[kSide];
      Vector sums[kSide][kSide];
      EINLOOM_UNROLL for (int r = 0; r < kSide; ++r) {
        left[r] = a.from_row(std::min(r0 + r, a_rows - 1)).data;
        right[r] = b.from_row(std::min(s0 + r, b_rows - 1)).data;
        EINLOOM_UNROLL for (int s = 0; s < kSide; ++s) sums[r][s] = hn::Zero(Tag());
      }
      for (Index n = 0; n < count; n += kLanes) {
        EINLOOM_UNROLL for (int r = 0; r < kSide; ++r) {
          EINLOOM_UNROLL for (int s = 0; s < kSide; ++s) {
            sums[r][s] = hn::MulAdd(load(left[r] + n), load(right[s] + n), sums[r][s]);
          }
        }
      }
      EINLOOM_UNROLL for (int r = 0; r < kSide; ++r) {
        EINLOOM_UNROLL for (int s = 0; s < kSide; ++s) {
          if (r0 + r >= a_rows || s0 + s >= b_rows) continue;
          c.data[(r0 + r) * c.row + s0 + s] += hn::GetLane(hn::SumOfLanes(Tag(), sums[r][s]));
        }
      }
    }
  }
}

/// For x <= 0. What would be subnormal is zero.
HWY_INLINE Vector exp_of_negative(Vector x) {
  const auto [rounded, q] = math::reduce_exp(x);
  const Vector scale = math::power_of_two(rounded, 0);
  return hn::IfThenZeroElse(x < repeat(-87), hn::MulAdd(q, scale, scale));
}

/// In place. A query whose logits are all hidden gets zeros.
HWY_NOINLINE inline void softmax(float* strip, Index rows) {
  float* const end = strip + rows * kWidth;
  Vector peaks[2] = {repeat(kHidden), repeat(kHidden)};
  for (const float* row = strip; row != end; row += kWidth) {
    for (const int h : {0, 1}) peaks[h] = hn::Max(peaks[h], load(row + h * kLanes));
  }
  for (Vector& peak : peaks) peak = hn::IfThenZeroElse(peak == repeat(kHidden), peak);
  Vector sums[2] = {repeat(0), repeat(0)};
  for (float* row = strip; row != end; row += kWidth) {
    EINLOOM_UNROLL for (int h = 0; h < 2; ++h) {
      const Vector term = exp_of_negative(load(row + h * kLanes) - peaks[h]);
      sums[h] = sums[h] + term;
      store(term, row + h * kLanes);
    }
  }
  for (Vector& sum : sums) sum = hn::IfThenZeroElse(sum == repeat(0), repeat(1) / sum);
  for (float* row = strip; row != end; row += kWidth) {
    for (const int h : {0, 1}) store(load(row + h * kLanes) * sums[h], row + h * kLanes);
  }
}

/// Turns the gradient of a softmax's `weights` into that of its logits, in place.
HWY_NOINLINE inline void softmax_gradient(const float* weights, float* slopes, Index rows) {
  Vector means[2] = {repeat(0), repeat(0)};
  for (Index row = 0; row < rows * kWidth; row += kWidth) {
    EINLOOM_UNROLL for (int h = 0; h < 2; ++h) {
      const Index n = row + h * kLanes;
      means[h] = hn::MulAdd(load(weights + n), load(slopes + n), means[h]);
    }
  }
  for (Index row = 0; row < rows * kWidth; row += kWidth) {
    EINLOOM_UNROLL for (int h = 0; h < 2; ++h) {
      const Index n = row + h * kLanes;
      store(load(weights + n) * (load(slopes + n) - means[h]), slopes + n);
    }
  }
}

/// Hides the lanes of a row for which `value` is not from low to high.
HWY_INLINE void hide_outside(float* row, std::int32_t value, const std::int32_t* low,
                             const std::int32_t* high) {
  const hn::RebindToSigned<Tag> d;
  const auto values = hn::Set(d, value);
  for (Index i = 0; i < kWidth; i += kLanes) {
    const auto outside = hn::Or(values<hn::LoadU(d, low + i), values> hn::LoadU(d, high + i));
    store(hn::IfThenElse(hn::RebindMask(Tag(), outside), repeat(kHidden), load(row + i)), row + i);
  }
}

/// Elements of an operand or result, of a float type no wider than float32.
struct Region {
  DType dtype;
  void* data;
  Index offset;
  Index row;
  Index column;
};

template <class From, class To>
HWY_NOINLINE void copy_scaled(const From* HWY_RESTRICT from, Index from_row, Index from_column,
                              To* HWY_RESTRICT to, Index to_row, Index to_column, Index rows,
                              Index columns, float scale) {
  // Rows this far ahead are asked for, as they are often too far apart for the processor to guess.
  constexpr Index kAhead = 16;
  const auto convert = [scale](From x) HWY_ATTR { return To(static_cast<float>(x) * scale); };
  for (Index r = 0; r < rows; ++r, from += from_row, to += to_row) {
    Index c = 0;
    if (from_column == 1 && to_column == 1) {
      for (; c + kWidth <= columns; c += kWidth) {
        for (const Index n : {c, c + kLanes}) {
          __builtin_prefetch(from + kAhead * from_row + n);
          __builtin_prefetch(to + kAhead * to_row + n, 1);
        }
        for (Index n = 0; n < kWidth; ++n) to[c + n] = convert(from[c + n]);
      }
    }
    for (; c < columns; ++c) to[c * to_column] = convert(from[c * from_column]);
  }
}

template <class Visitor>
HWY_INLINE void visit_elements(const Region& region, Visitor visit) {
  if (region.dtype == DType::Float32)
    return visit(static_cast<float*>(region.data) + region.offset);
  if (region.dtype == DType::Float16) {
    return visit(static_cast<Float16*>(region.data) + region.offset);
  }
  visit(static_cast<BFloat16*>(region.data) + region.offset);
}

inline void pack(const Region& from, Matrix to, Index rows, Index columns) {
  visit_elements(from, [&](const auto* data) HWY_ATTR {
    copy_scaled(data, from.row, from.column, to.data, to.row, to.column, rows, columns, 1);
  });
}

inline void unpack(Matrix from, const Region& to, Index rows, Index columns, float scale) {
  visit_elements(to, [&](auto* data) HWY_ATTR {
    copy_scaled(from.data, from.row, from.column, data, to.row, to.column, rows, columns, scale);
  });
}

/// to[c][i] = scale · from[i][c], for a block's queries i, and `columns` rounded up to four.
HWY_NOINLINE inline void transpose_block(Matrix from, float* to, Index columns, float scale) {
#if HWY_TARGET == HWY_SCALAR
  copy_scaled(from.data, from.row, 1, to, 1, kWidth, kWidth, columns, scale);
#else
  const hn::FixedTag<float, 4> d;
  const auto factor = hn::Set(d, scale);
  for (Index c = 0; c < columns; c += 4) {
    for (Index i = 0; i < kWidth; i += 4) {
      hn::Vec<decltype(d)> x[4];
      for (int r = 0; r < 4; ++r) x[r] = hn::LoadU(d, from.from_row(i + r).data + c) * factor;
      const auto even_low = hn::InterleaveLower(d, x[0], x[2]);
      const auto odd_low = hn::InterleaveLower(d, x[1], x[3]);
      const auto even_high = hn::InterleaveUpper(d, x[0], x[2]);
      const auto odd_high = hn::InterleaveUpper(d, x[1], x[3]);
      float* const out = to + c * kWidth + i;
      hn::StoreU(hn::InterleaveLower(d, even_low, odd_low), d, out);
      hn::StoreU(hn::InterleaveUpper(d, even_low, odd_low), d, out + kWidth);
      hn::StoreU(hn::InterleaveLower(d, even_high, odd_high), d, out + 2 * kWidth);
      hn::StoreU(hn::InterleaveUpper(d, even_high, odd_high), d, out + 3 * kWidth);
    }
  }
#endif
}

}  // namespace einloom::cpu::attention::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
