#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "einloom/backend/cpu/contract/schedule.h"

namespace einloom::cpu::contract {

struct Estimate {
  /// On as many of the machine's threads as pay.
  double cycles;
  /// Whether a box is within the limits on tables, buffers and caches.
  bool fits;
  Index parts;
  bool is_parallel;
};

/// Estimates a schedule's time, again and again as its boxes change.
class CostModel {
 public:
  CostModel(const Schedule& schedule, const Machine& machine);

  Estimate estimate() const;

  /// No choice of boxes should be faster than this. The schedule must be a single box.
  double lower_bound() const;

 private:
  struct Shape;
  struct Footprint;

  Shape measure() const;
  Footprint footprint(Side side) const;
  double kernel_cycles(const Shape& shape) const;
  double packing_cycles(Side side, const Shape& shape) const;
  double memory_cycles(Side side, const Shape& shape) const;
  double in_place_cycles(Side side, const Shape& shape, double prefetched) const;
  bool fits(const Shape& shape) const;
  double serial_cycles(const Shape& shape, bool is_ideal) const;

  // Every extent is at least two, and their product fits 63 bits.
  static constexpr int kMaxAxes = 63;

  const Schedule& schedule_;
  const Machine& machine_;
  std::array<double, 3> elements_{1, 1, 1};
  // For each tensor, the axes that move it, by rising stride.
  std::array<std::array<std::uint8_t, kMaxAxes>, 3> order_;
  std::array<int, 3> rank_{};
};

}  // namespace einloom::cpu::contract
