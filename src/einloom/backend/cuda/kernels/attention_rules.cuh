#pragma once

// Attention's masks and dropout. Without a mask, generated code gives one band that hides nothing.

// clang-format off
#include "elements.cuh"
#include "einloom/prim/random_bits.h"
// clang-format on

namespace einloom {

/// The numbers from `low` to `high`.
struct Reach {
  static Reach between(int64 low, int64 high) {
    constexpr int64 kMost = 0x7fffffff;
    if (low > kMost || high < -kMost - 1) return {1, 0};
    return {int(most(low, -kMost - 1)), int(least(high, kMost))};
  }

  bool has(int number) const { return low <= number && number <= high; }

  int low;
  int high;
};

inline float dropout_factor(uint64 key, uint64 draw, float rate) {
  return uniform_from_bits<float>(threefry(key, draw)) >= rate ? 1 / (1 - rate) : 0;
}

}  // namespace einloom
