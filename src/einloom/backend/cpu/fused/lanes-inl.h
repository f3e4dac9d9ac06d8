// Vector types, and loads and stores of part of a vector. Included once per Highway target.

#if defined(EINLOOM_FUSED_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef EINLOOM_FUSED_LANES_INL_H
#undef EINLOOM_FUSED_LANES_INL_H
#else
#define EINLOOM_FUSED_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <bit>

#include "einloom/backend/cpu/fused/kernels.h"
#include "einloom/base/element.h"

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::fused::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
template <class V>
using Lane = hn::TFromV<V>;
template <class T>
inline constexpr Index kLanes = hn::MaxLanes(Tag<T>());

/// Whether masked loads and stores are safe at the end of an allocation.
inline constexpr bool kHasMaskedMemory = HWY_MEM_OPS_MIGHT_FAULT == 0;

template <class V>
HWY_INLINE V splat(double value) {
  return hn::Set(Tag<Lane<V>>(), static_cast<Lane<V>>(value));
}

/// The first `count` lanes come from memory, and the others are zero.
template <class T, class D = Tag<T>>
HWY_INLINE hn::Vec<D> load_first(const T* from, Index count, D d = {}) {
  if constexpr (kHasMaskedMemory) return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  T lanes[kLanes<T>] = {};
  std::copy_n(from, count, lanes);
  return hn::LoadU(d, lanes);
}

template <class V, class T, class D = Tag<T>>
HWY_INLINE void store_first(V values, T* to, Index count, D d = {}) {
  if constexpr (kHasMaskedMemory) return hn::BlendedStore(values, hn::FirstN(d, count), d, to);
  T lanes[kLanes<T>];
  hn::StoreU(values, d, lanes);
  std::copy_n(lanes, count, to);
}

using Halves = hn::Rebind<std::uint16_t, Tag<float>>;
using Float16s = hn::Rebind<hwy::float16_t, Tag<float>>;

template <bool IsBFloat, class H>
HWY_INLINE Vector<float> widen(H halves) {
  if constexpr (IsBFloat) {
    return hn::BitCast(Tag<float>(),
                       hn::ShiftLeft<16>(hn::PromoteTo(Tag<std::uint32_t>(), halves)));
  } else if constexpr (HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128) {
    // Highway's portable PromoteTo makes infinities and NaNs finite.
    std::uint16_t bits[kLanes<float>];
    float values[kLanes<float>];
    hn::StoreU(halves, Halves(), bits);
    for (Index i = 0; i < kLanes<float>; ++i)
      values[i] = static_cast<float>(std::bit_cast<Float16>(bits[i]));
    return hn::LoadU(Tag<float>(), values);
  } else {
    return hn::PromoteTo(Tag<float>(), hn::BitCast(Float16s(), halves));
  }
}

/// Saturates, and NaN gives 0.
HWY_INLINE Vector<std::int32_t> to_int32(Vector<float> x) {
  return hn::ConvertTo(Tag<std::int32_t>(), hn::IfThenZeroElse(hn::IsNaN(x), x));
}

/// Widens a half type. With a `count`, as load_first.
template <class T, class... Count>
HWY_INLINE auto load_floats(const T* from, Count... count) {
  if constexpr (HalfElement<T>) {
    const auto* bits = reinterpret_cast<const std::uint16_t*>(from);
    if constexpr (sizeof...(Count) == 0) {
      return widen<std::is_same_v<T, BFloat16>>(hn::LoadU(Halves(), bits));
    } else {
      return widen<std::is_same_v<T, BFloat16>>(load_first(bits, count..., Halves()));
    }
  } else if constexpr (sizeof...(Count) == 0) {
    return hn::LoadU(Tag<T>(), from);
  } else {
    return load_first(from, count...);
  }
}

}  // namespace einloom::cpu::fused::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
