// With Z the transform of z[j] = x[2j] + i·x[2j+1], which has m entries, and w = exp(-πi/m):
//   X[k] = (S - i·w^k·D) / 2,  where S and D are Z[k] ± conj(Z[m-k]);
//   2·Z[k] = S + i·w^-k·D,     where S and D are X[k] ± conj(X[m-k]).

#include "einloom/backend/cpu/fft/real_lines.h"

#include <cmath>
#include <numbers>
#include <vector>

#include "einloom/backend/cpu/fft/pass.h"
#include "einloom/base/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/fft/real_lines.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::fft::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// to[k] = scale · S + factor[k] · D, for k from 0 up to m, which is at least a vector. `from` has
// m + 1 entries, and `factors` the real parts and then the imaginary ones.
template <class T>
void mix_with_mirror(const T* from, const T* factors, T scale, Index m, T* to) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  const auto weight = hn::Set(d, scale);
  for (Index next = 0; next < m; next += lanes) {
    const Index k = std::min(next, m - lanes);
    hn::Vec<decltype(d)> real, imag, mirror_real, mirror_imag;
    hn::LoadInterleaved2(d, from + 2 * k, real, imag);
    hn::LoadInterleaved2(d, from + 2 * (m - k - lanes + 1), mirror_real, mirror_imag);
    mirror_real = hn::Reverse(d, mirror_real);
    mirror_imag = hn::Reverse(d, mirror_imag);
    const auto d_real = hn::Sub(real, mirror_real);
    const auto d_imag = hn::Add(imag, mirror_imag);
    const auto f_real = hn::LoadU(d, factors + k);
    const auto f_imag = hn::LoadU(d, factors + m + k);
    real = hn::MulAdd(f_real, d_real, hn::Mul(weight, hn::Add(real, mirror_real)));
    imag = hn::MulAdd(f_real, d_imag, hn::Mul(weight, hn::Sub(imag, mirror_imag)));
    hn::StoreInterleaved2(hn::NegMulAdd(f_imag, d_imag, real), hn::MulAdd(f_imag, d_real, imag), d,
                          to + 2 * k);
  }
}

void find_mixers(decltype(&mix_with_mirror<float>)* floats,
                 decltype(&mix_with_mirror<double>)* doubles) {
  *floats = mix_with_mirror<float>;
  *doubles = mix_with_mirror<double>;
}

}  // namespace einloom::cpu::fft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::fft {

HWY_EXPORT(find_mixers);

namespace {

// Half of it fills the longest vector.
constexpr Index kShortestRealLine = 32;

template <class T>
using Mixer = void (*)(const T* from, const T* factors, T scale, Index m, T* to);

// Lines are `real_pitch` numbers apart on the one side, and `complex_pitch` entries on the other.
template <class T>
class HalvedLines {
 public:
  HalvedLines(const prim::Fft& fft, Index lines, Index real_pitch, Index complex_pitch,
              Mixer<T> mix)
      : is_forward_(fft.is_forward()),
        lines_(lines),
        m_(fft.length / 2),
        spectrum_pitch_(2 * complex_pitch),
        scratch_pitch_(2 * odd_pitch(m_ + 1, dtype_of<std::complex<T>>())),
        mix_(mix),
        factors_(2 * m_) {
    const prim::Fft half(is_forward_ ? prim::Fft::Kind::Forward : prim::Fft::Kind::Backward, 0, m_,
                         1);
    const LineStrides pairs{1, real_pitch / 2};
    const LineStrides scratch{1, scratch_pitch_ / 2};
    transform_ = plan_lines(half, sizeof(T) == sizeof(double), lines, is_forward_ ? pairs : scratch,
                            is_forward_ ? scratch : pairs, 1);
    for (Index k = 0; k < m_; ++k) {
      const double angle = std::numbers::pi * static_cast<double>(k) / static_cast<double>(m_);
      factors_[k] = static_cast<T>(-scale() * std::sin(angle));
      factors_[m_ + k] = static_cast<T>((is_forward_ ? -scale() : scale()) * std::cos(angle));
    }
  }

  void operator()(void* in, void* out) const {
    const Block block = allocate(lines_ * scratch_pitch_ * sizeof(T), "an FFT's scratch memory");
    if (is_forward_) transform_(in, block.get());
    for (Index line = 0; line < lines_; ++line) {
      T* const z = reinterpret_cast<T*>(block.get()) + line * scratch_pitch_;
      T* const x = static_cast<T*>(is_forward_ ? out : in) + line * spectrum_pitch_;
      if (is_forward_) {
        std::copy_n(z, 2, z + 2 * m_);
        mix_(z, factors_.data(), scale(), m_, x);
        x[2 * m_] = z[0] - z[1];
      }
      // The first and the last frequency of a real line are real.
      x[1] = x[2 * m_ + 1] = 0;
      if (!is_forward_) mix_(x, factors_.data(), scale(), m_, z);
    }
    if (!is_forward_) transform_(block.get(), out);
  }

 private:
  T scale() const { return is_forward_ ? 0.5 : 1; }

  bool is_forward_;
  Index lines_;
  Index m_;
  Index spectrum_pitch_;  // This and the next count real numbers.
  Index scratch_pitch_;
  Mixer<T> mix_;
  std::vector<T> factors_;
  LineTransform transform_;
};

}  // namespace

LineTransform plan_any_lines(const prim::Fft& fft, bool is_double, Index lines, LineStrides in,
                             LineStrides out, Index parts) {
  const auto [real, complex] = fft.is_forward() ? std::pair(in, out) : std::pair(out, in);
  if (!fft.is_real() || fft.length % 2 != 0 || fft.length < kShortestRealLine || parts != 1 ||
      in.entry != 1 || out.entry != 1 || real.line % 2 != 0) {
    return plan_lines(fft, is_double, lines, in, out, parts);
  }
  Mixer<float> floats = nullptr;
  Mixer<double> doubles = nullptr;
  HWY_DYNAMIC_DISPATCH(find_mixers)(&floats, &doubles);
  if (is_double) return HalvedLines(fft, lines, real.line, complex.line, doubles);
  return HalvedLines(fft, lines, real.line, complex.line, floats);
}

}  // namespace einloom::cpu::fft
#endif
