#pragma once

// Blocks list the best of each tile of a row, and lists are then merged in pairs.

#include "elements.cuh"

namespace einloom {

template <class T>
struct alignas(2 * sizeof(T)) Entry {
  static Entry none() { return {0, -1}; }

  bool precedes(Entry other) const {
    if (position < 0 || other.position < 0) return position >= 0;
    const bool is_nan = value != value;
    if (is_nan != (other.value != other.value)) return is_nan;
    return is_nan || value == other.value ? position < other.position : value > other.value;
  }

  T value;
  int position;
};

/// For a short list: finds the best `kept` times over.
template <class T, int kTile, int kThreads, class Read, class Write>
void select_from_tile(int kept, Read read, Write write) {
  const auto better = [](Entry<T> a, Entry<T> b) { return b.precedes(a) ? b : a; };
  Entry<T> entries[kTile / kThreads];
#pragma unroll
  for (int i = 0; i < kTile / kThreads; ++i) entries[i] = read(i * kThreads + threadIdx.x);
  for (int rank = 0; rank < kept; ++rank) {
    Entry<T> best = Entry<T>::none();
#pragma unroll
    for (const Entry<T>& entry : entries) best = better(best, entry);
    best = across_threads<1, kThreads, kThreads>(best, better);
    if (threadIdx.x == 0) write(rank, best);
#pragma unroll
    for (Entry<T>& entry : entries) {
      if (entry.position == best.position) entry = Entry<T>::none();
    }
  }
}

/// A bitonic sort.
template <class T, int kTile, int kThreads, class Read, class Write>
void sort_tile(int kept, Read read, Write write) {
  __shared__ Entry<T> entries[kTile];
  for (int i = threadIdx.x; i < kTile; i += kThreads) entries[i] = read(i);
  for (int run = 2; run <= kTile; run *= 2) {
    for (int gap = run / 2; gap > 0; gap /= 2) {
      __syncthreads();
      for (int pair = threadIdx.x; pair < kTile / 2; pair += kThreads) {
        const int i = 2 * pair - (pair & (gap - 1));
        const Entry<T> first = entries[i];
        const Entry<T> second = entries[i + gap];
        if (second.precedes(first) != ((i & run) == 0)) continue;
        entries[i] = second;
        entries[i + gap] = first;
      }
    }
  }
  __syncthreads();
  for (int rank = threadIdx.x; rank < kept; rank += kThreads) write(rank, entries[rank]);
}

/// The entry at `rank` in the merger of two lists of `length`. `read(list, i)` gives theirs.
template <class T, class Read>
Entry<T> merged_entry(int64 rank, int64 length, Read read) {
  const auto at = [&](int list, int64 i) { return i < length ? read(list, i) : Entry<T>::none(); };
  int64 low = most<int64>(0, rank - length);  // Of the entries before it, those of the first list.
  int64 high = least(rank, length);
  while (low < high) {
    const int64 middle = (low + high) / 2;
    if (at(1, rank - middle - 1).precedes(at(0, middle))) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  const Entry<T> first = at(0, low);
  const Entry<T> second = at(1, rank - low);
  return second.precedes(first) ? second : first;
}

}  // namespace einloom
