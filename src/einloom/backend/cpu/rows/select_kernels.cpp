// A first pass takes the maxima of about 2k interleaved groups. The k-th largest of those is a bar
// that the k largest elements reach, and in most rows only about 1.4k do. A second pass, over a row
// that is now in the cache, collects them. Nothing branches on the order of two elements.

#include "einloom/backend/cpu/rows/select_kernels.h"

#include <algorithm>
#include <limits>

#include "einloom/backend/cpu/rows/radix_sort.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/rows/select_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::rows::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Key>
constexpr Key kLowest = std::numeric_limits<Key>::min();
template <class Key>
constexpr Key kHighest = std::numeric_limits<Key>::max();
template <class Key>
constexpr Index kLanes = hn::MaxLanes(hn::ScalableTag<Key>());

// The elements between two checks of the room for candidates.
constexpr Index kChunk = 256;
// Up to this many vectors of keys, comparing all pairs beats a radix sort.
constexpr Index kMostCountedVectors = 16;

template <class T>
HWY_INLINE auto load_keys(const T* elements) {
  const hn::ScalableTag<T> d;
  const auto values = hn::LoadU(d, elements);
  if constexpr (std::is_integral_v<T>) {
    return values;
  } else {
    const hn::RebindToSigned<decltype(d)> di;
    const auto bits = hn::BitCast(di, values);
    const auto highest = hn::Set(di, kHighest<KeyOf<T>>);
    const auto sign = hn::BroadcastSignBit(bits);
    const auto key = hn::Sub(hn::Xor(hn::And(bits, highest), sign), sign);  // Both zeros give 0.
    return hn::IfThenElse(hn::RebindMask(di, hn::Eq(values, values)), key, highest);
  }
}

// Highway 1.0 compresses lanes of 64 bits by a table that it builds at each call.
template <class V, class Mask>
HWY_INLINE V compress(V keys, Mask mask) {
#if HWY_TARGET == HWY_AVX3
  const hn::DFromV<V> d;
  const hn::ScalableTag<std::int32_t> words;
  if constexpr (sizeof(hn::TFromV<V>) == 8) {
    const auto chosen = hn::MaskFromVec(hn::BitCast(words, hn::VecFromMask(d, mask)));
    return hn::BitCast(d, hn::Compress(hn::BitCast(words, keys), chosen));
  }
#endif
  return hn::Compress(keys, mask);
}

// The keys are padded to whole vectors.
template <class Key>
HWY_INLINE Index count_above(const Key* keys, Index count, Key bar) {
  const hn::ScalableTag<Key> d;
  std::size_t above = 0;
  for (Index i = 0; i < count; i += kLanes<Key>) {
    above += hn::CountTrue(d, hn::Gt(hn::LoadU(d, keys + i), hn::Set(d, bar)));
  }
  return static_cast<Index>(above);
}

template <class Key>
HWY_INLINE std::pair<Key, Key> bounds_of(const Key* keys, Index count) {
  Key low = kHighest<Key>;
  Key high = kLowest<Key>;
  for (Index i = 0; i < count; ++i) {
    low = keys[i] < low ? keys[i] : low;
    high = keys[i] > high ? keys[i] : high;
  }
  return {low, high};
}

// A number that from `least` to `most` of the keys reach, or more if ties leave no choice. The keys
// are padded to whole vectors.
template <class Key>
Key bisect(const Key* keys, Index count, Index least, Index most) {
  auto [low, high] = bounds_of(keys, count);
  for (Index reached = count; low < high && reached > most;) {
    const Key middle = (low & high) + ((low ^ high) >> 1);
    const Index above = count_above(keys, count, middle);
    low = above >= least ? middle + 1 : low;
    high = above >= least ? high : middle;
    reached = above >= least ? above : reached;
  }
  return low;
}

// A key that at least k elements of the row reach.
template <class T, class Key = KeyOf<T>>
Key find_bar(const T* row, Index length, Index k, std::vector<Key>& maxima) {
  const hn::ScalableTag<Key> d;
  // Several vectors of groups hide the latency of updating each.
  const Index groups =
      round_up(std::max(2 * k, std::min(length / 16, 8 * kLanes<Key>)), kLanes<Key>);
  if (groups > length) return kLowest<Key>;
  maxima.resize(groups);
  Key* best = maxima.data();
  for (Index i = 0; i < groups; i += kLanes<Key>) hn::StoreU(load_keys(row + i), d, best + i);
  for (Index first = groups; first < length; first += groups) {
    for (Index i = 0; i + kLanes<Key> <= std::min(groups, length - first); i += kLanes<Key>) {
      hn::StoreU(hn::Max(hn::LoadU(d, best + i), load_keys(row + first + i)), d, best + i);
    }
  }
  return bisect(best, groups, k, k + k / 8 + 1);
}

template <class T, class Key = KeyOf<T>>
void collect(const T* row, Index length, Index first, Index k, Candidates<Key>& found) {
  const hn::ScalableTag<Key> d;
  constexpr Index kStep = kLanes<Key>;
  const Key bar = find_bar(row, length, k, found.maxima);
  const Index earlier = found.count;
  for (Index begin = 0; begin < length; begin += kChunk) {
    // Once k have reached the bar, later ones must pass it, so that ties don't pile up.
    const bool has_enough = found.count - earlier >= k;
    if (has_enough && bar == kHighest<Key>) return;
    const auto least = hn::Set(d, has_enough ? bar + 1 : bar);
    const Index end = std::min(begin + kChunk, length);
    found.make_room(end - begin + 2 * kStep);
    Key* keys = found.keys.data();
    Key* positions = found.positions.data();
    Index count = found.count;
    const auto keep = [&](auto some, auto mask, Index at) HWY_ATTR {
      if (hn::AllFalse(d, mask)) return;
      const auto places = hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<Key>(first + at)));
      hn::StoreU(compress(some, mask), d, keys + count);
      hn::StoreU(compress(places, mask), d, positions + count);
      count += static_cast<Index>(hn::CountTrue(d, mask));
    };
    Index i = begin;
    for (; i + kStep <= end; i += kStep) {
      const auto some = load_keys(row + i);
      keep(some, hn::Not(hn::Lt(some, least)), i);
    }
    if (i < end) {
      T tail[kStep] = {};
      std::copy(row + i, row + end, tail);
      const auto some = load_keys(tail);
      keep(some, hn::AndNot(hn::Lt(some, least), hn::FirstN(d, end - i)), i);
    }
    found.count = count;
  }
}

template <class Key>
void pad(Candidates<Key>& found) {
  const hn::ScalableTag<Key> d;
  found.make_room(kLanes<Key>);
  hn::StoreU(hn::Set(d, kLowest<Key>), d, found.keys.data() + found.count);
}

template <class Key>
Index select(Candidates<Key>& found, Index k) {
  const hn::ScalableTag<Key> d;
  pad(found);
  const Key* keys = found.keys.data();
  const auto bar = hn::Set(d, bisect(keys, found.count, k, k));
  auto lowest = hn::Set(d, kHighest<Key>);
  for (Index i = 0; i < found.count; i += kLanes<Key>) {
    const auto some = hn::LoadU(d, keys + i);
    const auto reaches =
        hn::AndNot(hn::Lt(some, bar), hn::FirstN(d, std::min(kLanes<Key>, found.count - i)));
    lowest = hn::IfThenElse(reaches, hn::Min(lowest, some), lowest);
  }
  const Key key = hn::GetLane(hn::MinOfLanes(d, lowest));
  Index ties = k - count_above(keys, found.count, key);
  Index i = 0;
  for (;; i += kLanes<Key>) {
    const auto here = hn::CountTrue(d, hn::Eq(hn::LoadU(d, keys + i), hn::Set(d, key)));
    if (here >= ties) break;
    ties -= static_cast<Index>(here);
  }
  while (keys[i] != key || --ties > 0) ++i;
  return found.positions[i];
}

template <class Key>
void sort(Candidates<Key>& found) {
  using Unsigned = std::make_unsigned_t<Key>;
  const Index count = found.count;
  pad(found);
  found.sorted.resize(count);
  const Key* keys = found.keys.data();
  const Key* positions = found.positions.data();
  auto* sorted = found.sorted.data();
  if (count <= kMostCountedVectors * kLanes<Key>) {
    std::uint8_t ties[kMostCountedVectors * kLanes<Key>] = {};
    for (Index i = 0; i < count; ++i) {
      const Index rank = count_above(keys, count, keys[i]);
      sorted[rank + ties[rank]++].position = static_cast<std::int32_t>(positions[i]);
    }
    return;
  }
  const auto [low, high] = bounds_of(keys, count);
  for (Index i = 0; i < count; ++i) {
    sorted[i] = {static_cast<Unsigned>(high) - static_cast<Unsigned>(keys[i]),
                 static_cast<std::int32_t>(positions[i])};
  }
  radix_sort(found.sorted, found.spare, static_cast<Unsigned>(high) - static_cast<Unsigned>(low));
}

template <class T>
SelectKernels<T> kernels_of() {
  return {collect<T>, sort<KeyOf<T>>, select<KeyOf<T>>};
}

}  // namespace

void find_select_kernels(AllSelectKernels* kernels) {
  *kernels = {kernels_of<float>(), kernels_of<double>(), kernels_of<std::int32_t>(),
              kernels_of<std::int64_t>()};
}

}  // namespace einloom::cpu::rows::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::rows {

HWY_EXPORT(find_select_kernels);

AllSelectKernels select_kernels() {
  AllSelectKernels kernels;
  HWY_DYNAMIC_DISPATCH(find_select_kernels)(&kernels);
  return kernels;
}

}  // namespace einloom::cpu::rows
#endif
