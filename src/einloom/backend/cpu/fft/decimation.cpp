#include "einloom/backend/cpu/fft/decimation.h"

#include <array>
#include <cmath>
#include <complex>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/fft/decimation.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::fft::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// One entry of one line. `turn` multiplies by -i forwards, and by i backwards.
template <class T>
struct OneLine {
  using Value = std::complex<T>;
  static constexpr Index kLines = 1;
  T sign;

  static HWY_INLINE Value load(const std::complex<T>* at) { return *at; }
  static HWY_INLINE void store(Value value, std::complex<T>* at) { *at = value; }
  static HWY_INLINE Value scale(Value value, T factor) { return value * factor; }
  HWY_INLINE Value turn(Value value) const { return {sign * value.imag(), -sign * value.real()}; }
};

#if HWY_TARGET == HWY_SCALAR
template <class T>
using SomeLines = OneLine<T>;
#else
template <class T>
struct SomeLines {
  using Tag = hn::ScalableTag<T>;
  using Value = hn::Vec<Tag>;
  static constexpr Index kLines = HWY_LANES(T) / 2;
  T sign;

  static HWY_INLINE Value load(const std::complex<T>* at) {
    return hn::LoadU(Tag(), reinterpret_cast<const T*>(at));
  }
  static HWY_INLINE void store(Value value, std::complex<T>* at) {
    hn::StoreU(value, Tag(), reinterpret_cast<T*>(at));
  }
  static HWY_INLINE Value scale(Value value, T factor) { return value * hn::Set(Tag(), factor); }
  HWY_INLINE Value turn(Value value) const {
    return hn::Reverse2(Tag(), value) * hn::OddEven(hn::Set(Tag(), -sign), hn::Set(Tag(), sign));
  }
};
#endif

// The transform of the eight entries that lie `from_step` apart, times their twiddles.
template <class Ops, class T>
HWY_INLINE void butterfly(Ops ops, const T* twiddles, const std::complex<T>* from, Index from_step,
                          std::complex<T>* to, Index to_step) {
  typename Ops::Value halves[2][4];
#pragma GCC unroll 4
  for (Index p = 0; p < 4; ++p) {
    const auto low = Ops::load(from + p * from_step);
    const auto high = Ops::load(from + (p + 4) * from_step);
    halves[0][p] = low + high;
    halves[1][p] = low - high;
  }
  auto& odd = halves[1];
  odd[1] = Ops::scale(ops.turn(odd[1]) + odd[1], std::numbers::sqrt2_v<T> / 2);
  odd[2] = ops.turn(odd[2]);
  odd[3] = Ops::scale(ops.turn(odd[3]) - odd[3], std::numbers::sqrt2_v<T> / 2);
#pragma GCC unroll 2
  for (Index parity = 0; parity < 2; ++parity) {
    const auto& [a, b, c, d] = halves[parity];
    const auto turned = ops.turn(b - d);
    const typename Ops::Value parts[4] = {(a + c) + (b + d), (a - c) + turned, (a + c) - (b + d),
                                          (a - c) - turned};
#pragma GCC unroll 4
    for (Index q = 0; q < 4; ++q) {
      const Index j = 2 * q + parity;
      Ops::store(j == 0 ? parts[q]
                        : Ops::scale(parts[q], twiddles[2 * j]) +
                              Ops::scale(ops.turn(parts[q]), twiddles[2 * j + 1]),
                 to + j * to_step);
    }
  }
}

template <class T>
void decimate(const Decimation::Table& table, const std::byte* source, Index from_pitch,
              std::byte* target, Index to_pitch, Index lines) {
  constexpr Index kNumbers = 2 * Decimation::kRadix;
  const Index length = std::ssize(table.twiddles) / kNumbers;
  const T sign = table.is_forward ? 1 : -1;
  for (Index i = 0; i < length; ++i) {
    T twiddles[kNumbers];
    for (Index k = 0; k < kNumbers; ++k)
      twiddles[k] = static_cast<T>(table.twiddles[i * kNumbers + k]);
    const auto* from = reinterpret_cast<const std::complex<T>*>(source) + i * from_pitch;
    auto* to = reinterpret_cast<std::complex<T>*>(target) + i * to_pitch;
    Index line = 0;
    for (; line + SomeLines<T>::kLines <= lines; line += SomeLines<T>::kLines) {
      butterfly(SomeLines<T>{sign}, twiddles, from + line, length * from_pitch, to + line,
                length * to_pitch);
    }
    for (; line < lines; ++line) {
      butterfly(OneLine<T>{sign}, twiddles, from + line, length * from_pitch, to + line,
                length * to_pitch);
    }
  }
}

void decimate_lines(const Decimation::Table& table, const std::byte* from, Index from_pitch,
                    std::byte* to, Index to_pitch, Index lines) {
  (table.is_double ? decimate<double> : decimate<float>)(table, from, from_pitch, to, to_pitch,
                                                         lines);
}

}  // namespace einloom::cpu::fft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::fft {

HWY_EXPORT(decimate_lines);

bool Decimation::suits(const prim::Fft& fft) {
  // The longest line that FFTW transforms well with one kernel.
  constexpr Index kLongestKernel = 64;
  return !fft.is_real() && fft.length % kRadix == 0 && fft.length > kLongestKernel &&
         fft.length <= kRadix * kLongestKernel;
}

Decimation::Decimation(const prim::Fft& fft, bool is_double) : table_{fft.is_forward(), is_double} {
  for (Index i = 0; i < fft.length / kRadix; ++i) {
    for (Index j = 0; j < kRadix; ++j) {
      const long double angle = 2 * std::numbers::pi_v<long double> * (i * j) / fft.length;
      table_.twiddles.push_back(static_cast<double>(std::cos(angle)));
      table_.twiddles.push_back(static_cast<double>(std::sin(angle)));
    }
  }
}

void Decimation::gather(const std::byte* from, Index from_pitch, std::byte* to, Index to_pitch,
                        Index lines) const {
  HWY_DYNAMIC_DISPATCH(decimate_lines)(table_, from, from_pitch, to, to_pitch, lines);
}

}  // namespace einloom::cpu::fft
#endif
