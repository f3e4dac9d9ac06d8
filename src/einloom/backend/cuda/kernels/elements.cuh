#pragma once

// The element types, under the names of the dtypes, and base/element.h's conversions.

// clang-format off
#include "hardware.cuh"
#include "standard.cuh"
#include "odd_rounding.h"  // From base/.
// clang-format on

namespace einloom {

struct float16 {
  unsigned short bits;
};
struct bfloat16 {
  unsigned short bits;
};
using int8 = std::int8_t;
using int16 = std::int16_t;
using int32 = std::int32_t;
using int64 = std::int64_t;
using uint8 = std::uint8_t;
using uint16 = std::uint16_t;
using uint32 = std::uint32_t;
using uint64 = std::uint64_t;
using float32 = float;
using float64 = double;
using complex64 = std::complex<float>;
using complex128 = std::complex<double>;

template <class T>
concept HalfElement = std::is_same_v<T, float16> || std::is_same_v<T, bfloat16>;
template <class T>
concept ComplexElement = std::is_same_v<T, complex64> || std::is_same_v<T, complex128>;
template <class T>
concept IntegerElement = !std::is_same_v<T, bool> && requires(T x) { x % x; };

enum class Combiner { Sum, Max, Min };

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// A half type as a float, and any other as it is.
template <class T>
T widen(T x) {
  return x;
}
inline float widen(float16 x) { return from_float16_bits(x.bits); }
inline float widen(bfloat16 x) { return std::bit_cast<float>(unsigned{x.bits} << 16); }

template <class To, class From>
To convert(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (HalfElement<From>) {
    return convert<To>(widen(x));
  } else if constexpr (std::is_same_v<To, bool>) {
    return x != From{};
  } else if constexpr (ComplexElement<From> && ComplexElement<To>) {
    return To(x);
  } else if constexpr (ComplexElement<From>) {
    return convert<To>(x.real());
  } else if constexpr (ComplexElement<To>) {
    return To(static_cast<typename To::value_type>(x));
  } else if constexpr (std::is_same_v<To, float16>) {
    return {to_float16_bits(float_for_halves(x))};
  } else if constexpr (std::is_same_v<To, bfloat16>) {
    return {to_bfloat16_bits(float_for_halves(x))};
  } else if constexpr (IntegerElement<To> && std::floating_point<From>) {
    constexpr To kLeast = To(-1) < To(0) ? To(uint64{1} << (8 * sizeof(To) - 1)) : 0;
    constexpr To kMost = To(~kLeast);
    if (x >= From(kMost)) return kMost;
    if (x <= From(kLeast)) return kLeast;
    return x != x ? To{} : static_cast<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

/// Elements that one instruction moves, if they fit in 16 bytes.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  T& operator[](int i) { return elements[i]; }
  const T& operator[](int i) const { return elements[i]; }

  T elements[kCount];
};

/// From consecutive elements, at an address that is aligned for the pack.
template <int kCount, class T>
Pack<T, kCount> load(const T* from) {
  return *reinterpret_cast<const Pack<T, kCount>*>(from);
}
template <int kCount, class T>
void store(T* to, const Pack<T, kCount>& pack) {
  *reinterpret_cast<Pack<T, kCount>*>(to) = pack;
}

template <int kCount, class T>
Pack<T, kCount> load(const T* from, int64 stride) {
  Pack<T, kCount> pack;
#pragma unroll
  for (int i = 0; i < kCount; ++i) pack[i] = from[i * stride];
  return pack;
}
template <int kCount, class T>
void store(T* to, int64 stride, const Pack<T, kCount>& pack) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) to[i * stride] = pack[i];
}

/// Starts to bring an element to shared memory, or a zero.
template <class T, class From>
void stage(T* to, const From* from, bool is_inside) {
  if constexpr (std::is_same_v<T, From> && sizeof(T) >= 4 && !ComplexElement<T>) {
    start_copy<sizeof(T)>(to, from, is_inside);
  } else {
    *to = is_inside ? convert<T>(*from) : T{};
  }
}

template <class T>
T least(T a, T b) {
  return b < a ? b : a;
}
template <class T>
T most(T a, T b) {
  return a < b ? b : a;
}

/// The value of another lane of the warp, all of whose lanes must ask.
template <class T>
T from_lane(T value, int lane) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof value);
#pragma unroll
  for (unsigned& word : words) word = __shfl_sync(~0U, word, lane);
  memcpy(&value, words, sizeof value);
  return value;
}

/// Merges the values of the threads whose numbers differ only in the bits from `kLow` up to
/// `kHigh`, and gives each the result. The block has `kThreads`, all of which must call it.
template <int kLow, int kHigh, int kThreads = 32, class T, class Merge>
T across_threads(T value, Merge merge) {
#pragma unroll
  for (int bit = kLow; bit < kHigh && bit < 32; bit *= 2) {
    value = merge(value, from_lane(value, threadIdx.x ^ bit));
  }
  if constexpr (kHigh > 32 && kHigh > kLow) {
    constexpr int kStep = kLow > 32 ? kLow : 32;
    __shared__ T values[kThreads];
    __syncthreads();
    values[threadIdx.x] = value;
    __syncthreads();
    const T* group = values + (threadIdx.x & ~(kHigh - kStep));
    value = group[0];
#pragma unroll
    for (int i = kStep; i < kHigh; i += kStep) value = merge(value, group[i]);
  }
  return value;
}

// clang-format off
struct Plus { template <class T> T operator()(T a, T b) const { return a + b; } };
struct Least { template <class T> T operator()(T a, T b) const { return least(a, b); } };
struct Most { template <class T> T operator()(T a, T b) const { return most(a, b); } };
// clang-format on

}  // namespace einloom
