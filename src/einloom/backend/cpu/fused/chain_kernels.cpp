#include "einloom/backend/cpu/fused/chain.h"

#include "einloom/base/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/fused/chain_kernels.cpp"
#include <hwy/foreach_target.h>

#include "einloom/backend/cpu/fused/real_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::fused::HWY_NAMESPACE {
namespace {

using enum ChainOperation;

template <class V, class Mask>
HWY_INLINE V lanes_of(Mask mask) {
  return hn::VecFromMask(Tag<Lane<V>>(), mask);
}

// clang-format off
template <ChainOperation Operation, class V>
HWY_INLINE V compute(V x, V y) {
  if constexpr (Operation == Load) return y;
  else if constexpr (Operation == Add) return x + y;
  else if constexpr (Operation == Multiply) return x * y;
  else if constexpr (Operation == Subtract) return x - y;
  else if constexpr (Operation == SubtractFrom) return y - x;
  else if constexpr (Operation == Divide) return x / y;
  else if constexpr (Operation == DivideInto) return y / x;
  else if constexpr (Operation == Maximum) return maximum(x, y);
  else if constexpr (Operation == Minimum) return minimum(x, y);
  else if constexpr (Operation == Equal) return lanes_of<V>(x == y);
  else if constexpr (Operation == NotEqual) return lanes_of<V>(hn::Not(x == y));
  else if constexpr (Operation == Less) return lanes_of<V>(x < y);
  else if constexpr (Operation == LessEqual) return lanes_of<V>(x <= y);
  else if constexpr (Operation == Greater) return lanes_of<V>(x > y);
  else if constexpr (Operation == GreaterEqual) return lanes_of<V>(x >= y);
  else if constexpr (Operation == Square) return x * x;
  else if constexpr (Operation == Negative) return hn::Neg(x);
  else if constexpr (Operation == Abs) return hn::Abs(x);
  else if constexpr (Operation == Floor) return hn::Floor(x);
  else if constexpr (Operation == Ceil) return hn::Ceil(x);
  else if constexpr (Operation == Round) return hn::Round(x);
  else return hn::Sqrt(x);
}
// clang-format on

/// The upper half of each lane is what BFloat16's constructor gives.
HWY_INLINE Vector<std::uint32_t> round_to_upper_half(Vector<float> x) {
  const Tag<std::uint32_t> d;
  const auto bits = hn::BitCast(d, x);
  const auto below_half = hn::Set(d, 0x7fff);
  const auto is_odd = hn::TestBit(bits, hn::Set(d, 0x10000));
  const auto rounded = bits + hn::IfThenElse(is_odd, hn::Set(d, 0x8000), below_half);
  const auto is_number = hn::RebindMask(d, x == x);  // NOLINT(misc-redundant-expression)
  return hn::IfThenElse(is_number, rounded, hn::Or(bits, hn::Set(d, 0x400000)));
}

template <bool IsBFloat>
HWY_INLINE auto narrow(Vector<float> x) {
  if constexpr (IsBFloat) {
    return hn::TruncateTo(Halves(), hn::ShiftRight<16>(round_to_upper_half(x)));
  } else {
    return hn::BitCast(Halves(), hn::DemoteTo(Float16s(), x));
  }
}

/// `Count` vectors, or with a Count of 0 the first `rest` lanes of one.
template <class T, int Count>
struct Block {
  static constexpr int kVectors = std::max(Count, 1);
  Vector<T> x[kVectors];

  template <bool Uniform>
  static HWY_INLINE Vector<T> read(const T* operand, Index at, Index rest) {
    if (Uniform) return hn::LoadU(Tag<T>(), operand);
    return Count > 0 ? hn::LoadU(Tag<T>(), operand + at) : load_first(operand + at, rest);
  }

  template <ChainOperation Operation, bool Uniform>
  HWY_INLINE void apply(T* operand, Index offset, Index rest) {
    const Tag<T> d;
    const Vector<T> uniform = Uniform ? hn::LoadU(d, operand) : hn::Zero(d);
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) {
      T* at = operand + offset + i * kLanes<T>;
      if constexpr (Operation == Store) {
        Count > 0 ? hn::StoreU(x[i], d, at) : store_first(x[i], at, rest);
      } else if constexpr (Uniform || Operation > Store) {
        x[i] = compute<Operation>(x[i], uniform);
      } else {
        x[i] = compute<Operation>(x[i], read<false>(at, 0, rest));
      }
    }
  }

  template <ChainOperation Operation, bool Uniform, bool SecondUniform>
  HWY_INLINE void apply(const T* first, const T* second, Index offset, Index rest) {
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) {
      const Vector<T> y = read<Uniform>(first, offset + i * kLanes<T>, rest);
      const Vector<T> z = read<SecondUniform>(second, offset + i * kLanes<T>, rest);
      if constexpr (Operation == Select) {
        x[i] = hn::IfVecThenElse(x[i], y, z);
      } else {
        x[i] = Operation == AddProduct ? x[i] + y * z : x[i] - y * z;
      }
    }
  }

  template <int First, int Length>
  HWY_INLINE Vector<T> sum_of() const {
    if constexpr (Length == 1) {
      return x[First];
    } else {
      return sum_of<First, Length / 2>() + sum_of<First + Length / 2, Length / 2>();
    }
  }

  HWY_INLINE void sum(T* sums, Index offset, Index rest) const {
    const Tag<T> d;
    Vector<T> total = sum_of<0, kVectors>();
    if (Count == 0) total = hn::IfThenElseZero(hn::FirstN(d, rest), total);
    for (Index i = 0; offset == 0 && i < kUniformCopies; i += kLanes<T>)
      hn::StoreU(hn::Zero(d), d, sums + i);
    hn::StoreU(total + hn::LoadU(d, sums), d, sums);
  }

  template <class Element>
  HWY_INLINE void prefetch(const void* operand, Index offset, Index ahead) {
    const auto* at = static_cast<const char*>(operand) + offset * sizeof(Element) + ahead;
#pragma GCC unroll 16
    for (Index byte = 0; Count > 4 && byte < Count * kLanes<T> * sizeof(Element);
         byte += kAlignment)
      __builtin_prefetch(at + byte);
  }

  template <ChainOperation Operation>
  HWY_INLINE void convert(void* operand, Index offset, Index rest) {
    constexpr bool kIsBFloat = Operation >= LoadBFloat16;
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) {
      std::uint16_t* at = static_cast<std::uint16_t*>(operand) + offset + i * kLanes<T>;
      if constexpr (Operation == LoadFloat16 || Operation == LoadBFloat16) {
        const auto* halves =
            reinterpret_cast<std::conditional_t<kIsBFloat, BFloat16, Float16>*>(at);
        x[i] = Count > 0 ? load_floats(halves) : load_floats(halves, rest);
      } else if constexpr (Operation == StoreInt32) {
        std::int32_t* const to = static_cast<std::int32_t*>(operand) + offset + i * kLanes<T>;
        Count > 0 ? hn::StoreU(to_int32(x[i]), Tag<std::int32_t>(), to)
                  : store_first(to_int32(x[i]), to, rest);
      } else if constexpr (Operation == RoundToBFloat16) {
        const auto upper = hn::Set(Tag<std::uint32_t>(), 0xffff0000);
        x[i] = hn::BitCast(Tag<T>(), hn::And(round_to_upper_half(x[i]), upper));
      } else if constexpr (Operation == RoundToFloat16) {
        x[i] = widen<false>(narrow<false>(x[i]));
#if HWY_TARGET != HWY_SCALAR
      } else if constexpr (kIsBFloat && Count > 1) {
        if (i % 2 == 1) continue;
        const Tag<std::uint16_t> pairs;
        const auto low = hn::BitCast(pairs, round_to_upper_half(x[i]));
        const auto high = hn::BitCast(pairs, round_to_upper_half(x[i + 1]));
        hn::StoreU(hn::ConcatOdd(pairs, high, low), pairs, at);
#endif
      } else {
        const auto halves = narrow<kIsBFloat>(x[i]);
        Count > 0 ? hn::StoreU(halves, Halves(), at) : store_first(halves, at, rest, Halves());
      }
    }
  }
};

#define EINLOOM_LINK(operation, uniform)                             \
  case chain_code(operation, uniform):                               \
    block.template apply<operation, uniform>(operand, offset, rest); \
    break;
#define EINLOOM_CONVERSION(operation)                           \
  case chain_code(operation):                                   \
    if constexpr (std::is_same_v<T, float>)                     \
      block.template convert<operation>(operand, offset, rest); \
    break;
#define EINLOOM_DOUBLE_LINK(operation, uniform, second_uniform) \
  case chain_code(operation, uniform, second_uniform):          \
    block.template apply<operation, uniform, second_uniform>(   \
        operand, address<T>(slots, link.second), offset, rest); \
    break;
#define EINLOOM_LINKS(operation) EINLOOM_LINK(operation, false) EINLOOM_LINK(operation, true)

template <class T>
HWY_INLINE T* address(const std::uintptr_t* slots, int slot) {
  return reinterpret_cast<T*>(slots[slot]);  // NOLINT(performance-no-int-to-ptr)
}

/// Runs as many blocks as fit between `offset` and `end`, and returns where they stop.
template <class T, int Count>
Index run_blocks(std::span<const ChainLink> links, const std::uintptr_t* slots, Index offset,
                 Index end) {
  const Index rest = end - offset;
  const Index size = Count > 0 ? Count * kLanes<T> : std::max<Index>(rest, 1);
  Block<T, Count> block;
#pragma GCC unroll 16
  for (Vector<T>& x : block.x) x = hn::Zero(Tag<T>());
  for (; offset + size <= end; offset += size) {
    for (const ChainLink& link : links) {
      T* operand = address<T>(slots, link.slot);
      switch (link.code) {
        EINLOOM_LINKS(Load)
        EINLOOM_LINKS(Add)
        EINLOOM_LINKS(Multiply)
        EINLOOM_LINKS(Subtract)
        EINLOOM_LINKS(SubtractFrom)
        EINLOOM_LINKS(Divide)
        EINLOOM_LINKS(DivideInto)
        EINLOOM_LINKS(Maximum)
        EINLOOM_LINKS(Minimum)
        EINLOOM_LINKS(Equal)
        EINLOOM_LINKS(NotEqual)
        EINLOOM_LINKS(Less)
        EINLOOM_LINKS(LessEqual)
        EINLOOM_LINKS(Greater)
        EINLOOM_LINKS(GreaterEqual)
        EINLOOM_DOUBLE_LINK(Select, false, false)
        EINLOOM_DOUBLE_LINK(Select, false, true)
        EINLOOM_DOUBLE_LINK(Select, true, false)
        EINLOOM_DOUBLE_LINK(Select, true, true)
        EINLOOM_DOUBLE_LINK(AddProduct, false, false)
        EINLOOM_DOUBLE_LINK(AddProduct, true, false)
        EINLOOM_DOUBLE_LINK(SubtractProduct, false, false)
        EINLOOM_DOUBLE_LINK(SubtractProduct, true, false)
        EINLOOM_LINK(Store, false)
        EINLOOM_LINK(Square, false)
        EINLOOM_LINK(Negative, false)
        EINLOOM_LINK(Abs, false)
        EINLOOM_LINK(Floor, false)
        EINLOOM_LINK(Ceil, false)
        EINLOOM_LINK(Round, false)
        EINLOOM_LINK(Sqrt, false)
        EINLOOM_CONVERSION(StoreInt32)
        EINLOOM_CONVERSION(LoadFloat16)
        EINLOOM_CONVERSION(StoreFloat16)
        EINLOOM_CONVERSION(RoundToFloat16)
        EINLOOM_CONVERSION(LoadBFloat16)
        EINLOOM_CONVERSION(StoreBFloat16)
        EINLOOM_CONVERSION(RoundToBFloat16)
        case chain_code(Sum):
          block.sum(operand, offset, rest);
          break;
        case chain_code(Prefetch):
          block.template prefetch<T>(operand, offset, link.second);
          break;
        case chain_code(PrefetchHalves):
          block.template prefetch<std::uint16_t>(operand, offset, link.second);
          break;
        default:
          __builtin_unreachable();
      }
    }
  }
  return offset;
}

#undef EINLOOM_LINKS
#undef EINLOOM_DOUBLE_LINK
#undef EINLOOM_CONVERSION
#undef EINLOOM_LINK

template <class T>
void run_chain(std::span<const ChainLink> links, const std::uintptr_t* slots, Index count) {
  // Half of the target's vector registers.
  constexpr int kLargest = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM ? 16 : 8;
  Index done = run_blocks<T, kLargest>(links, slots, 0, count);
  if (done < count) done = run_blocks<T, 4>(links, slots, done, count);
  if (done < count) done = run_blocks<T, 1>(links, slots, done, count);
  if (done < count) run_blocks<T, 0>(links, slots, done, count);
}

template <class T>
ChainFunction chain_function() {
  // On the portable target, the compiler's vectorisation of single functions is faster.
  if constexpr (HWY_NATIVE_FMA != 0) return run_chain<T>;
  return nullptr;
}

}  // namespace

ChainFunction find_chain_function(DType dtype) {
  if (dtype == DType::Float32) return chain_function<float>();
  return dtype == DType::Float64 ? chain_function<double>() : nullptr;
}

}  // namespace einloom::cpu::fused::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::fused {

HWY_EXPORT(find_chain_function);

ChainFunction find_chain_kernel(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_chain_function)(dtype);
}

}  // namespace einloom::cpu::fused
#endif
