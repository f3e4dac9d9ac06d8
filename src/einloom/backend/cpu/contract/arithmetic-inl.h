// The operations that kernels are written in, for each kind of element. A Vector holds elements, a
// Factor is a left operand made ready to multiply by, and a Sum is a running total of products.

#if defined(EINLOOM_CONTRACT_ARITHMETIC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef EINLOOM_CONTRACT_ARITHMETIC_INL_H
#undef EINLOOM_CONTRACT_ARITHMETIC_INL_H
#else
#define EINLOOM_CONTRACT_ARITHMETIC_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <bit>
#include <cstring>

#include "einloom/base/element.h"
#include "einloom/base/extents.h"

#ifndef EINLOOM_UNROLL
#define EINLOOM_UNROLL _Pragma("GCC unroll 12")
#endif

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::contract::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
struct ScalarArithmetic {
  using Element = T;
  using Vector = T;
  using Factor = T;
  using Sum = T;
  static constexpr Index kOperandBytes = sizeof(T);
  static constexpr int kLanes = 1;
  static constexpr int kTileRows = 2;
  static constexpr int kTileColumns = 2;
  static constexpr double kCycles = ComplexElement<T> ? 2 : 0.7;

  static HWY_INLINE T load(const std::byte* at) { return *reinterpret_cast<const T*>(at); }
  static HWY_INLINE T broadcast(const std::byte* at) { return load(at); }
  static HWY_INLINE T repeat(const std::byte* at) { return load(at); }
  static HWY_INLINE T factor(T value) { return value; }
  static HWY_INLINE T keep(T value, const std::uint64_t& /*lanes*/) { return value; }
  static HWY_INLINE T start(const std::byte* /*rhs*/) { return T{}; }
  static HWY_INLINE T finish(T sum) { return sum; }
  static HWY_INLINE std::array<T, 4> totals(T a, T b, T c, T d) { return {a, b, c, d}; }
  static HWY_INLINE T multiply_add(T a, T b, T sum) {
    if constexpr (ComplexElement<T>) {
      // The standard's operator calls a library to rescue infinities; NumPy doesn't.
      return sum + T(a.real() * b.real() - a.imag() * b.imag(),
                     a.real() * b.imag() + a.imag() * b.real());
    } else {
      return sum + a * b;
    }
  }
  static HWY_INLINE void store(T value, std::byte* at, const std::uint64_t& /*lanes*/, bool add) {
    *reinterpret_cast<T*>(at) = add ? load(at) + value : value;
  }
};

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

template <class T>
using Arithmetic = ScalarArithmetic<T>;

#else

template <class T>
struct RealArithmetic {
  using Element = T;
  using Tag = hn::ScalableTag<T>;
  using Vector = hn::Vec<Tag>;
  using Factor = Vector;
  using Sum = Vector;
  static constexpr Index kOperandBytes = sizeof(T);  // Of an element.
  static constexpr int kLanes = HWY_LANES(T);
  // The sums, a row of rhs and a factor fill the 16 registers of AVX2, or the 32 of the others.
  static constexpr int kTileRows = 6;
  static constexpr int kTileColumns = HWY_TARGET == HWY_AVX2 ? 2 : 4;
  static constexpr double kCycles = std::is_integral_v<T> ? sizeof(T) / 4 : 0.5;

  static HWY_INLINE Vector load(const std::byte* at) {
    return hn::LoadU(Tag(), reinterpret_cast<const T*>(at));
  }
  static HWY_INLINE Vector broadcast(const std::byte* at) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return hn::Set(Tag(), value);
  }
  static HWY_INLINE Vector repeat(const std::byte* at) { return broadcast(at); }
  static HWY_INLINE Vector factor(Vector value) { return value; }
  static HWY_INLINE Vector keep(Vector value, const std::uint64_t& lanes) {
    return hn::IfThenElseZero(mask_of(lanes), value);
  }
  static HWY_INLINE Vector start(const std::byte* /*rhs*/) { return hn::Zero(Tag()); }
  static HWY_INLINE Vector finish(Vector sum) { return sum; }
  // The sum of the lanes of each. Four at once take a quarter of the shuffles.
  static HWY_INLINE std::array<T, 4> totals(Vector a, Vector b, Vector c, Vector d) {
    std::array<T, 4> totals;
    if constexpr (sizeof(T) == 4) {
      add_blocks(Tag(), add_pairs(add_pairs(a, c), add_pairs(b, d)), totals.data());
    } else {
      add_blocks(Tag(), add_pairs(a, b), totals.data());
      add_blocks(Tag(), add_pairs(c, d), totals.data() + 2);
    }
    return totals;
  }
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
    if constexpr (std::is_integral_v<T>) {
      return hn::Add(hn::Mul(a, b), sum);
    } else {
      return hn::MulAdd(a, b, sum);
    }
  }

  // Touches no memory outside `lanes`: it may be another thread's, or not there at all.
  static HWY_INLINE void store(Vector value, std::byte* at, const std::uint64_t& lanes, bool add) {
    T* const out = reinterpret_cast<T*>(at);
    // Only AVX-512 has masks that cost nothing, and NEON has none.
    if (HWY_TARGET != HWY_AVX3 && HWY_LIKELY(lanes == (1U << kLanes) - 1)) {
      hn::StoreU(add ? hn::Add(value, load(at)) : value, Tag(), out);
    } else if constexpr (HWY_ARCH_X86) {
      const auto mask = mask_of(lanes);
      if (add) value = hn::Add(value, hn::MaskedLoad(mask, Tag(), out));
      hn::BlendedStore(value, mask, Tag(), out);
    } else {
      store_some(value, out, lanes, add);
    }
  }

 private:
  static HWY_INLINE Vector add_pairs(Vector a, Vector b) {
    return hn::Add(hn::InterleaveLower(Tag(), a, b), hn::InterleaveUpper(Tag(), a, b));
  }

  template <class D>
  static HWY_INLINE void add_blocks(D d, hn::Vec<D> value, T* block) {
    if constexpr (sizeof value == 16) {
      hn::StoreU(value, d, block);
    } else {
      const hn::Half<D> half;
      add_blocks(half, hn::Add(hn::LowerHalf(half, value), hn::UpperHalf(half, value)), block);
    }
  }

  static HWY_INLINE auto mask_of(const std::uint64_t& lanes) {
    return hn::LoadMaskBits(Tag(), reinterpret_cast<const std::uint8_t*>(&lanes));
  }

  static HWY_NOINLINE void store_some(Vector value, T* out, std::uint64_t lanes, bool add) {
    T values[kLanes];
    hn::StoreU(value, Tag(), values);
    for (; lanes != 0; lanes &= lanes - 1) {
      const int i = std::countr_zero(lanes);
      out[i] = add ? out[i] + values[i] : values[i];
    }
  }
};

// Reads operands of a half type where they lie. That beats packing them unless they are reused, so
// its tiles are low.
template <class Half>
struct WideningArithmetic : RealArithmetic<float> {
  static constexpr Index kOperandBytes = sizeof(Half);
  static constexpr int kTileRows = 2;
  static constexpr double kCycles = 0.8;

  static HWY_INLINE Vector load(const std::byte* at) {
    return hn::PromoteTo(Tag(), hn::LoadU(Halves(), reinterpret_cast<const Half*>(at)));
  }
  static HWY_INLINE Vector broadcast(const std::byte* at) {
    const hn::RebindToUnsigned<Halves> bits;
    const auto copies = hn::Set(bits, *reinterpret_cast<const std::uint16_t*>(at));
    return hn::PromoteTo(Tag(), hn::BitCast(Halves(), copies));
  }

 private:
  using Halves = hn::Rebind<Half, Tag>;
};

// Parts stay interleaved. A product is summed as re(a)·b and im(a)·b, which need no shuffle until
// the sum is finished.
template <class T>
struct ComplexArithmetic : RealArithmetic<T> {
  using Real = RealArithmetic<T>;
  using Element = std::complex<T>;
  using typename Real::Tag;
  using typename Real::Vector;
  struct Factor {
    Vector real;
    Vector imaginary;
  };
  using Sum = Factor;
  static constexpr Index kOperandBytes = sizeof(Element);
  static constexpr int kLanes = Real::kLanes / 2;
  static constexpr int kTileRows = Real::kTileRows / 2;
  static constexpr double kCycles = 2 * Real::kCycles;

  static HWY_INLINE Factor broadcast(const std::byte* at) {
    return {Real::broadcast(at), Real::broadcast(at + sizeof(T))};
  }
  static HWY_INLINE Vector repeat(const std::byte* at) {
    return hn::OddEven(Real::broadcast(at + sizeof(T)), Real::broadcast(at));
  }
  static HWY_INLINE Factor factor(Vector value) { return {hn::DupEven(value), hn::DupOdd(value)}; }
  static HWY_INLINE Sum start(const std::byte* rhs) { return {Real::start(rhs), Real::start(rhs)}; }
  static HWY_INLINE Sum multiply_add(Factor a, Vector b, Sum sum) {
    return {hn::MulAdd(a.real, b, sum.real), hn::MulAdd(a.imaginary, b, sum.imaginary)};
  }
  static HWY_INLINE Vector finish(Sum sum) {
    const Vector signs = hn::OddEven(hn::Set(Tag(), T{1}), hn::Set(Tag(), T{-1}));
    return hn::MulAdd(hn::Reverse2(Tag(), sum.imaginary), signs, sum.real);
  }
  static HWY_INLINE std::array<Element, 4> totals(Vector a, Vector b, Vector c, Vector d) {
    const Vector zero = hn::Zero(Tag());
    const auto real = Real::totals(hn::OddEven(zero, a), hn::OddEven(zero, b), hn::OddEven(zero, c),
                                   hn::OddEven(zero, d));
    const auto imaginary = Real::totals(hn::OddEven(a, zero), hn::OddEven(b, zero),
                                        hn::OddEven(c, zero), hn::OddEven(d, zero));
    return {{{real[0], imaginary[0]},
             {real[1], imaginary[1]},
             {real[2], imaginary[2]},
             {real[3], imaginary[3]}}};
  }
};

template <class T>
RealArithmetic<T> arithmetic_of(T);
template <class T>
ComplexArithmetic<T> arithmetic_of(std::complex<T>);
template <class T>
using Arithmetic = decltype(arithmetic_of(T{}));

#endif

}  // namespace einloom::cpu::contract::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
