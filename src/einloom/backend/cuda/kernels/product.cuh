#pragma once

// The arithmetic of a tiled contraction. Its indexing is generated.

#include "scalar.cuh"

namespace einloom {

template <class T>
T multiply_add(T a, T b, T sum) {
  using enum ScalarFunction;
  if constexpr (std::floating_point<T>) {
    return fma(a, b, sum);
  } else {
    return Combine<Add>()(Combine<Multiply>()(a, b), sum);
  }
}

/// Which `kCount` of a tile's rows (or columns) each of `kThreads` has. They come in runs of one
/// vector, and neighbouring threads have neighbouring runs, so that reads avoid bank conflicts.
template <class T, int kCount, int kThreads>
struct Share {
  static constexpr int kSize = kCount;
  static constexpr int kRun = sizeof(T) * kCount < 16 ? kCount : 16 / sizeof(T);

  int operator[](int i) const { return (i / kRun * kThreads + thread) * kRun + i % kRun; }

  void read(const T* line, T (&values)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; i += kRun) {
      const Pack<T, kRun> run = load<kRun>(line + (*this)[i]);
#pragma unroll
      for (int j = 0; j < kRun; ++j) values[i + j] = run[j];
    }
  }

  int thread;
};

/// Each operand's tile has `kDepth` lines, so many elements apart.
template <int kDepth, int kLhsPitch, int kRhsPitch, class T, class Rows, class Columns>
void add_products(T (&sums)[Rows::kSize][Columns::kSize], const T* lhs, Rows rows, const T* rhs,
                  Columns columns) {
#pragma unroll
  for (int k = 0; k < kDepth; ++k) {
    T left[Rows::kSize];
    T right[Columns::kSize];
    rows.read(lhs + k * kLhsPitch, left);
    columns.read(rhs + k * kRhsPitch, right);
#pragma unroll
    for (int i = 0; i < Rows::kSize; ++i) {
#pragma unroll
      for (int j = 0; j < Columns::kSize; ++j)
        sums[i][j] = multiply_add(left[i], right[j], sums[i][j]);
    }
  }
}

/// Calls `compute(stage)` for each step in turn, while `fetch(step, stage)` brings later ones.
template <int kStages, class Count, class Fetch, class Compute>
void run_pipeline(Count begin, Count end, Fetch fetch, Compute compute) {
  if constexpr (kStages == 1) {
    fetch(begin, 0);
    end_group_of_copies();
    await_copies<0>();
    __syncthreads();
    compute(0);
  } else {
    int stage = 0;
#pragma unroll 1
    for (Count step = begin; step < end + kStages - 1; ++step) {
      await_copies<kStages - 2>();
      __syncthreads();
      if (step < end) fetch(step, stage);
      end_group_of_copies();
      stage = stage + 1 == kStages ? 0 : stage + 1;
      if (step >= begin + kStages - 1) compute(stage);
    }
  }
}

}  // namespace einloom
