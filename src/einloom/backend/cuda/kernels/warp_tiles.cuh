#pragma once

// The two products of attention, for a warp that has 16 rows of a 64×64 tile of logits. Half types
// use the matrix units, and float32 plain multiply-adds. Operands lie in shared memory as `Panel`s.

#include "elements.cuh"

namespace einloom {

constexpr int kTileSize = 64;

/// 64 rows of channels, padded with zeros. The pitch keeps rows in different banks.
template <class T, int kChannels>
struct Panel {
  static constexpr int kVector = 16 / sizeof(T);
  static constexpr int kWidth = (kChannels + 8 * sizeof(T) - 1) / (8 * sizeof(T)) * (8 * sizeof(T));

  /// Starts to copy `count` rows. If `kPacked`, they consist of aligned vectors.
  template <bool kPacked, class Read>
  void fetch(int count, Read read) {
    constexpr int kStep = kPacked ? kVector : 1;
#pragma unroll 8
    for (int i = threadIdx.x * kStep; i < kTileSize * kWidth; i += 128 * kStep) {
      const int row = i / kWidth;
      const int channel = i % kWidth;
      const bool is_inside = row < count && (kWidth == kChannels || channel < kChannels);
      if constexpr (kPacked) {
        start_copy<16>(&rows[row][channel], &read(row, channel), is_inside);
      } else {
        rows[row][channel] = is_inside ? read(row, channel) : T{};
      }
    }
  }

  alignas(16) T rows[kTileSize][kWidth + kVector];
};

template <class T>
struct WarpTile {
  static constexpr bool kBFloat16 = std::is_same_v<T, bfloat16>;
  static constexpr int kLanes = 4;  ///< So many neighbouring lanes share rows.
  static constexpr int kRows = 2;
  static constexpr int kRun = 2;  ///< So many of a lane's channels are consecutive.
  using Logits = float[kRows][kTileSize / kLanes];
  struct Spare {};

  int row(int r) const { return first + lane / 4 + 8 * r; }
  int column(int c) const { return c / 2 * 8 + lane % 4 * 2 + c % 2; }
  int channel(int c) const { return column(c); }

  /// logits += own · otherᵀ
  template <class P>
  void add_dots(Logits& logits, const P& own, const P& other) const {
#pragma unroll
    for (int k = 0; k < P::kWidth; k += 16) {
      unsigned a[4];
      load_matrices<false>(a, &own.rows[first + lane % 16][k + lane / 16 * 8]);
#pragma unroll
      for (int n = 0; n < kTileSize; n += 16) {
        unsigned b[4];
        load_matrices<false>(b, &other.rows[n + lane / 16 * 8 + lane % 8][k + (lane & 8)]);
        add_two(&logits[0][n / 4], &logits[1][n / 4], a, b);
      }
    }
  }

  /// sums += weights · other
  template <class P>
  void add_weighted(float (&sums)[kRows][P::kWidth / kLanes], const Logits& weights, const P& other,
                    Spare& /*spare*/) const {
#pragma unroll
    for (int k = 0; k < kTileSize; k += 16) {
      unsigned a[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* pair = &weights[i % 2][k / 4 + i / 2 * 2];
        a[i] = pack_halves<kBFloat16>(pair[0], pair[1]);
      }
#pragma unroll
      for (int n = 0; n < P::kWidth; n += 16) {
        unsigned b[4];
        load_matrices<true>(b, &other.rows[k + lane % 16][n + lane / 16 * 8]);
        add_two(&sums[0][n / 4], &sums[1][n / 4], a, b);
      }
    }
  }

  static void add_two(float* upper, float* lower, const unsigned (&a)[4], const unsigned (&b)[4]) {
    add_matrix_product<kBFloat16>(upper, lower, a, b);
    add_matrix_product<kBFloat16>(upper + 2, lower + 2, a, b + 2);
  }

  int lane = threadIdx.x % 32;
  int first = threadIdx.x / 32 * 16;
};

template <>
struct WarpTile<float> {
  static constexpr int kLanes = 8;
  static constexpr int kRows = 4;
  static constexpr int kRun = 4;
  using Logits = float[kRows][kTileSize / kLanes];
  /// Lanes pass their weights to each other through it.
  struct Spare {
    alignas(16) float rows[kTileSize][kTileSize + 8];
  };

  int row(int r) const { return first + lane / 8 + 4 * r; }
  int column(int c) const { return 8 * c + lane % 8; }
  int channel(int c) const { return c / 4 * 32 + lane % 8 * 4 + c % 4; }

  template <class P>
  void add_dots(Logits& logits, const P& own, const P& other) const {
#pragma unroll 4
    for (int k = 0; k < P::kWidth; k += 4) {
      Pack<float, 4> a[kRows];
#pragma unroll
      for (int r = 0; r < kRows; ++r) a[r] = load<4>(&own.rows[row(r)][k]);
#pragma unroll
      for (int c = 0; c < kTileSize / kLanes; ++c) {
        const Pack<float, 4> b = load<4>(&other.rows[column(c)][k]);
#pragma unroll
        for (int i = 0; i < 4 * kRows; ++i) {
          logits[i % kRows][c] = fma(a[i % kRows][i / kRows], b[i / kRows], logits[i % kRows][c]);
        }
      }
    }
  }

  template <class P>
  void add_weighted(float (&sums)[kRows][P::kWidth / kLanes], const Logits& weights, const P& other,
                    Spare& spare) const {
    __syncwarp();
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int c = 0; c < kTileSize / kLanes; ++c) spare.rows[row(r)][column(c)] = weights[r][c];
    }
    __syncwarp();
#pragma unroll 4
    for (int k = 0; k < kTileSize; k += 4) {
      Pack<float, 4> a[kRows];
#pragma unroll
      for (int r = 0; r < kRows; ++r) a[r] = load<4>(&spare.rows[row(r)][k]);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
#pragma unroll
        for (int c = 0; c < P::kWidth / kLanes; c += 4) {
          const Pack<float, 4> b = load<4>(&other.rows[k + j][channel(c)]);
#pragma unroll
          for (int i = 0; i < 4 * kRows; ++i) {
            sums[i / 4][c + i % 4] = fma(a[i / 4][j], b[i % 4], sums[i / 4][c + i % 4]);
          }
        }
      }
    }
  }

  int lane = threadIdx.x % 32;
  int first = threadIdx.x / 32 * 16;
};

}  // namespace einloom
