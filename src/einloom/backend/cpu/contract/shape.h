#pragma once

#include <array>
#include <cstdint>

#include "einloom/backend/cpu/contract/schedule.h"

namespace einloom::cpu::contract {

inline constexpr double kLineBytes = 64;

/// One box of one tensor. Counts are floats because estimates are made of them.
struct Footprint {
  double width = 0;  // Of an element, in bytes.
  double tensor_bytes = 0;
  double elements = 1;
  /// The box in memory, as runs of adjoining cache lines.
  double runs = 1;
  double run_bytes = 0;
  /// How many whole boxes of the tensor are read or written in all.
  double visits = 1;
  /// If the kernel walks the tensor in place: how many places it reads by turns, and whether these
  /// fall into a few sets of L1.
  double streams = 1;
  bool aliases = false;
};

/// The measures of a schedule's boxes, at their full size.
struct BoxShape {
  std::array<double, 4> sizes{1, 1, 1, 1};  // By role.
  double run = 1;                           // As Schedule::lane_run.
  double vectors = 1;
  double whole_boxes = 1;  // The work, in boxes of full size.
  double kept_boxes = 1;
  double summed_boxes = 1;
  double buffer_bytes = 0;
  std::array<Footprint, 3> tensors;

  double operator[](Role role) const { return sizes[static_cast<int>(role)]; }
};

/// Measures a schedule, again and again as its boxes change.
class ShapeGauge {
 public:
  explicit ShapeGauge(const Schedule& schedule);

  BoxShape measure() const;

 private:
  Footprint footprint(Side side) const;

  // Every extent is at least two, and their product fits 64 bits.
  static constexpr int kMaxAxes = 64;

  const Schedule& schedule_;
  std::array<double, 3> elements_{1, 1, 1};
  std::array<double, 3> spans_{1, 1, 1};  // Less than the elements where windows overlap.
  // For each tensor, the axes that move it, by rising stride.
  std::array<std::array<std::uint8_t, kMaxAxes>, 3> order_;
  std::array<int, 3> rank_{};
};

}  // namespace einloom::cpu::contract
