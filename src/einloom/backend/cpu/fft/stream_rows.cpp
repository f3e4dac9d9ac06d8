#include "einloom/backend/cpu/fft/stream_rows.h"

#include <hwy/cache_control.h>

#include <algorithm>

#include "einloom/base/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/fft/stream_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::fft::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Only whole cache lines are streamed, since a partial one would cost a read after all.
template <class T>
void stream_numbers(T scale, const T* from, Index length, T* to) {
  constexpr Index kLine = kAlignment / sizeof(T);
  const hn::ScalableTag<T> tag;
  const auto before = static_cast<Index>(-reinterpret_cast<std::uintptr_t>(to) % kAlignment);
  const Index begin = std::min(length, before / Index{sizeof(T)});
  const Index end = begin + (length - begin) / kLine * kLine;
  for (Index i = 0; i < begin; ++i) to[i] = scale * from[i];
  for (Index i = begin; i < end; i += hn::Lanes(tag)) {
    hn::Stream(hn::Mul(hn::Set(tag, scale), hn::LoadU(tag, from + i)), tag, to + i);
  }
  for (Index i = end; i < length; ++i) to[i] = scale * from[i];
}

template <class T>
void stream_all(T scale, const std::byte* from, const Rows& rows, std::byte* to, Index to_pitch) {
  for (Index row = 0; row < rows.count; ++row) {
    stream_numbers(scale, reinterpret_cast<const T*>(from + row * rows.pitch),
                   rows.bytes / Index{sizeof(T)}, reinterpret_cast<T*>(to + row * to_pitch));
  }
}

void stream_reals(bool is_double, double scale, const std::byte* from, const Rows& rows,
                  std::byte* to, Index to_pitch) {
  if (is_double) return stream_all(scale, from, rows, to, to_pitch);
  stream_all(static_cast<float>(scale), from, rows, to, to_pitch);
}

}  // namespace einloom::cpu::fft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::fft {

HWY_EXPORT(stream_reals);

void stream_rows(DType dtype, double scale, const std::byte* from, const Rows& rows, std::byte* to,
                 Index to_pitch) {
  const bool is_double = real_type(dtype) == DType::Float64;
  HWY_DYNAMIC_DISPATCH(stream_reals)(is_double, scale, from, rows, to, to_pitch);
}

void finish_streaming() { hwy::FlushStream(); }

}  // namespace einloom::cpu::fft
#endif
