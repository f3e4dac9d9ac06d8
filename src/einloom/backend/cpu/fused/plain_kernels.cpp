// Plain loops over scalar_math and convert_element, which the compiler vectorises for each target.

#include "einloom/backend/cpu/fused/kernels.h"
#include "einloom/base/fail.h"
#include "einloom/prim/scalar_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/fused/plain_kernels.cpp"
#include <hwy/foreach_target.h>

#include "einloom/backend/cpu/fused/lanes-inl.h"

// The result may be an operand, but never a shifted one, so the loops need no check for overlap.
#if HWY_COMPILER_CLANG
#define EINLOOM_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define EINLOOM_INDEPENDENT _Pragma("GCC ivdep")
#endif

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::fused::HWY_NAMESPACE {
namespace {

using enum ScalarFunction;

/// Compilers vectorise loads and stores of bytes and of plain numbers, but not of bool or structs.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t,
                                  std::conditional_t<HalfElement<T>, std::uint16_t, T>>;

template <class T>
HWY_INLINE T load(const void* data, Index i) {
  const Stored<T> value = static_cast<const Stored<T>*>(data)[i];
  if constexpr (HalfElement<T>) {
    return std::bit_cast<T>(value);
  } else {
    return static_cast<T>(value);
  }
}

template <class T>
HWY_INLINE void store(void* data, Index i, T value) {
  if constexpr (HalfElement<T>) {
    static_cast<std::uint16_t*>(data)[i] = value.bits;
  } else if constexpr (ComplexElement<T>) {
    static_cast<typename T::value_type*>(data)[2 * i] = value.real();
    static_cast<typename T::value_type*>(data)[2 * i + 1] = value.imag();
  } else {
    static_cast<Stored<T>*>(data)[i] = value;
  }
}

/// Signed and unsigned integers share a loop wherever their bits come out the same.
template <class T, bool Signless>
using Shared = typename std::conditional_t<IntegerElement<T> && Signless, std::make_unsigned<T>,
                                           std::type_identity<T>>::type;

template <ScalarFunction F, class T>
HWY_INLINE auto compute(T a, T b) {
  if constexpr ((F == FloorDiv || F == Mod) && IntegerElement<T> && sizeof(T) <= 4) {
    // No vector unit divides integers, but a quotient of doubles is close enough to floor. Adding
    // 1.5 · 2^52 leaves it, wrapped, in the lowest bits.
    const double quotient = std::floor(static_cast<double>(a) / static_cast<double>(b));
    const auto whole =
        static_cast<std::uint32_t>(std::bit_cast<std::uint64_t>(quotient + 0x1.8p52));
    const std::uint32_t result = F == Mod ? a - whole * b : whole;
    return static_cast<T>(b == 0 ? 0 : result);
  } else {
    return scalar_math::evaluate<F>(a, b);
  }
}

template <ScalarFunction F, class T>
void map(void* out, const void* a, const void* b, const void*, Index count, unsigned) {
  EINLOOM_INDEPENDENT
  for (Index i = 0; i < count; ++i) {
    store(out, i, compute<F>(load<T>(a, i), load<T>(b, i)));
  }
}

/// Selects by masking, so that the scalar tail has no branch to mispredict.
template <class Word, int Words = 1>
void where(void* out, const void* condition, const void* a, const void* b, Index count, unsigned) {
  EINLOOM_INDEPENDENT
  for (Index i = 0; i < count; ++i) {
    const auto mask = static_cast<Word>(-Word{load<bool>(condition, i)});
    for (Index word = i * Words; word < (i + 1) * Words; ++word) {
      store<Word>(out, word, (load<Word>(a, word) & mask) | (load<Word>(b, word) & ~mask));
    }
  }
}

template <ScalarFunction F>
void set_half_sign(void* out, const void* in, const void*, const void*, Index count, unsigned) {
  EINLOOM_INDEPENDENT
  for (Index i = 0; i < count; ++i) {
    const auto bits = load<std::uint16_t>(in, i);
    store<std::uint16_t>(out, i, F == Abs ? bits & 0x7fffU : bits ^ 0x8000U);
  }
}

template <class T>
void uniform(void* out, const void* keys, const void* counters, const void*, Index count,
             unsigned) {
  EINLOOM_INDEPENDENT
  for (Index i = 0; i < count; ++i) {
    const auto bits = threefry(load<std::uint64_t>(keys, i), load<std::uint64_t>(counters, i));
    store(out, i, uniform_from_bits<T>(bits));
  }
}

/// Converts whole vectors, for the casts of floats that compilers vectorise poorly. Returns how
/// many elements that was.
template <class To, class From>
HWY_INLINE Index cast_vectors(void* out, const void* in, Index count) {
  constexpr bool kHasFloat16 = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;
  constexpr bool kWidens = std::is_same_v<From, Float16> && kHasFloat16;
  constexpr bool kNarrows = std::is_same_v<To, Float16> && kHasFloat16;
  constexpr bool kSaturates = std::is_same_v<From, float> && IntegerElement<To> &&
                              kLanes<float> > 1 &&
                              (sizeof(To) < 4 || std::is_same_v<To, std::int32_t>);
  Index done = 0;
  if constexpr (std::is_same_v<From, double> && std::is_same_v<To, std::int32_t>) {
    const Tag<From> wide;
    const hn::Rebind<To, decltype(wide)> narrow;
    for (; done + kLanes<From> <= count; done += kLanes<From>) {
      const auto x = hn::LoadU(wide, static_cast<const From*>(in) + done);
      hn::StoreU(hn::DemoteTo(narrow, hn::IfThenZeroElse(hn::IsNaN(x), x)), narrow,
                 static_cast<To*>(out) + done);
    }
  }
  if constexpr (kWidens || kNarrows || kSaturates) {
    using Narrow = std::conditional_t<kSaturates, To, hwy::float16_t>;
    const Tag<std::conditional_t<kWidens, To, From>> wide;
    const hn::Rebind<Narrow, decltype(wide)> narrow;
    for (; done + kLanes<float> <= count; done += kLanes<float>) {
      if constexpr (kWidens) {
        const auto halves = hn::LoadU(narrow, static_cast<const Narrow*>(in) + done);
        hn::StoreU(hn::PromoteTo(wide, halves), wide, static_cast<To*>(out) + done);
      } else {
        const auto x = hn::LoadU(wide, static_cast<const From*>(in) + done);
        Narrow* to = static_cast<Narrow*>(out) + done;
        if constexpr (kSaturates) {
          const auto whole = to_int32(x);
          if constexpr (sizeof(To) == 4) {
            hn::StoreU(whole, narrow, to);
          } else {
            hn::StoreU(hn::DemoteTo(narrow, whole), narrow, to);
          }
        } else {
          hn::StoreU(hn::DemoteTo(narrow, x), narrow, to);
        }
      }
    }
  }
  return done;
}

template <class To, class From>
void cast(void* out, const void* in, const void*, const void*, Index count, unsigned) {
  const Index done = cast_vectors<To, From>(out, in, count);
  EINLOOM_INDEPENDENT
  for (Index i = done; i < count; ++i) store(out, i, convert_element<To>(load<From>(in, i)));
}

/// By way of floats, which most processors narrow with one instruction.
template <>
void cast<Float16, double>(void* out, const void* in, const void*, const void*, Index count,
                           unsigned) {
  constexpr Index kPiece = 256;  // Stays in L1.
  float floats[kPiece];
  for (Index done = 0; done < count; done += kPiece) {
    const Index size = std::min(kPiece, count - done);
    for (Index i = 0; i < size; ++i) floats[i] = float_for_halves(load<double>(in, done + i));
    cast<Float16, float>(static_cast<Float16*>(out) + done, floats, nullptr, nullptr, size, 0);
  }
}

template <class T>
struct MapFinder {
  template <ScalarFunction F>
  MapFunction operator()() const {
    constexpr bool kSignless =
        F == Add || F == Subtract || F == Multiply || F == Negative || F == Equal || F == NotEqual;
    if constexpr (scalar_math::Defined<F, T>) return map<F, Shared<T, kSignless>>;
    return nullptr;
  }
};

template <class From>
struct CastFinder {
  template <class To>
  MapFunction operator()(To) const {
    constexpr DType kFrom = dtype_of<From>();
    constexpr DType kTo = dtype_of<To>();
    constexpr bool kIntegers = std::is_integral_v<From> && std::is_integral_v<To>;
    if constexpr (kFrom != kTo && kFrom != DType::Bool && has_cast_kernel(kFrom, kTo)) {
      return cast<Shared<To, kIntegers>, Shared<From, kIntegers && sizeof(To) <= sizeof(From)>>;
    }
    return nullptr;
  }
};

void positions(void* out, std::uint64_t start, TileStrides strides, Index rows, Index columns) {
  auto* to = static_cast<std::uint64_t*>(out);
  for (Index row = 0; row < rows; ++row, start += strides.row) {
    std::uint64_t position = start;
    for (Index column = 0; column < columns; ++column, position += strides.column) *to++ = position;
  }
}

}  // namespace

MapFunction find_plain_function(ScalarFunction function, DType operand, DType result) {
  if (function == Uniform) return result == DType::Float32 ? uniform<float> : uniform<double>;
  if (function == Where) {
    constexpr std::array kByWidth{where<std::uint8_t>, where<std::uint16_t>, where<std::uint32_t>,
                                  where<std::uint64_t>, where<std::uint64_t, 2>};
    return kByWidth[std::countr_zero(static_cast<unsigned>(size_of(operand)))];
  }
  if (is_half(operand) && changes_only_sign(function)) {
    return function == Abs ? set_half_sign<Abs> : set_half_sign<Negative>;
  }
  if (function == Cast && operand == DType::Bool) {  // A bool is a byte that is 0 or 1.
    if (result == DType::UInt8) return cast<std::uint8_t, std::uint8_t>;
    operand = DType::UInt8;
  }
  return visit_dtype(operand, [&]<class T>(T) {
    if (function == Cast) return visit_dtype(result, CastFinder<T>{});
    return scalar_math::visit_function(function, MapFinder<T>{});
  });
}

PositionFunction find_position_function() { return positions; }

}  // namespace einloom::cpu::fused::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::fused {

HWY_EXPORT(find_plain_function);
HWY_EXPORT(find_position_function);

MapKernel find_map_kernel(ScalarFunction function, DType operand, DType result) {
  if (const MapKernel kernel = find_vector_kernel(function, operand); kernel.run != nullptr) {
    return kernel;
  }
  const MapFunction run = HWY_DYNAMIC_DISPATCH(find_plain_function)(function, operand, result);
  if (run == nullptr) {
    fail<TypeError>("scalar function {} doesn't take {}", static_cast<int>(function),
                    name_of(operand));
  }
  return {run, false};
}

PositionFunction find_position_kernel() { return HWY_DYNAMIC_DISPATCH(find_position_function)(); }

}  // namespace einloom::cpu::fused
#endif
