#pragma once

// Running sums. A row is cut into chunks, each of which `kLanes` threads take: a warp where the
// row is contiguous, and else one thread beside those of the neighbouring rows.

#include "elements.cuh"

namespace einloom {

template <int kLanes, class Count>
struct Chunk {
  Chunk(Count rows, Count length, Count chunk_length) {
    const Count team = (Count(blockIdx.x) * blockDim.x + threadIdx.x) / kLanes;
    row = team % rows;
    number = team / rows;
    begin = least(number * chunk_length, length);
    end = least(begin + chunk_length, length);
  }

  Count lane = threadIdx.x % kLanes;
  Count row;
  Count number;
  Count begin;
  Count end;
};

template <class Sum, int kLanes, class Count, class X, class Totals>
void sum_chunk(Chunk<kLanes, Count> chunk, X x, Totals totals) {
  if (chunk.begin == chunk.end) return;
  Sum sum = 0;
#pragma unroll 4
  for (Count i = chunk.begin + chunk.lane; i < chunk.end; i += kLanes) sum += x(chunk.row, i);
  sum = across_threads<1, kLanes>(sum, Plus());
  if (chunk.lane == 0) totals(chunk.row, chunk.number) = sum;
}

/// `parts` has the totals of the other processors' `part_count` earlier parts.
template <class Sum, bool kExclusive, int kLanes, class Count, class X, class Y, class Totals,
          class Parts>
void cumulate_chunk(Chunk<kLanes, Count> chunk, X x, Y y, Totals totals, Parts parts,
                    Count part_count) {
  if (chunk.begin == chunk.end) return;
  Sum carried = 0;
  for (Count i = chunk.lane; i < part_count; i += kLanes) carried += parts(chunk.row, i);
  for (Count i = chunk.lane; i < chunk.number; i += kLanes) carried += totals(chunk.row, i);
  carried = across_threads<1, kLanes>(carried, Plus());

  constexpr int kAhead = 4;  // Loads in flight.
  for (Count first = chunk.begin; first < chunk.end; first += kAhead * kLanes) {
    Sum terms[kAhead];
#pragma unroll
    for (int n = 0; n < kAhead; ++n) {
      const Count i = first + n * kLanes + chunk.lane;
      terms[n] = i < chunk.end ? Sum(x(chunk.row, i)) : 0;
    }
#pragma unroll
    for (int n = 0; n < kAhead; ++n) {
      Sum through = terms[n];
      Sum before = 0;
      Sum all = through;
#pragma unroll
      for (int bit = 1; bit < kLanes; bit *= 2) {
        const Sum other = from_lane(all, chunk.lane ^ bit);
        if (chunk.lane & bit) before += other;
        all += other;
      }
      through += before;
      const Count i = first + n * kLanes + chunk.lane;
      if (i < chunk.end) y(chunk.row, i) = carried + (kExclusive ? before : through);
      carried += all;
    }
  }
}

}  // namespace einloom
