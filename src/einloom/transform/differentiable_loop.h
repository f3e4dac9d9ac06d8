#pragma once

#include "einloom/prim/loop.h"

namespace einloom {

/// The gradient of a scan is a scan the other way. Each of its steps repeats one forward step from
/// the history of the carried values, apart from the products that were small enough to keep.
class DifferentiableLoop final : public prim::Loop {
 public:
  /// `nodes` are those of the body. A scan stacks what its gradient needs after the body's own
  /// values; that costs nothing unless it is used.
  static std::shared_ptr<const prim::Loop> make(const GraphData& graph, prim::LoopBody body,
                                                const std::vector<int>& nodes,
                                                std::optional<Index> trip_count, bool reverse);

  DifferentiableLoop(prim::LoopBody body, std::optional<Index> trip_count, bool reverse,
                     std::size_t kept_count)
      : Loop(std::move(body), trip_count, reverse), kept_count_(kept_count) {}

  std::vector<Gradient> gradients(const Backward& backward) const override;

 private:
  std::size_t kept_count_;  // Of the products, which are stacked just before the carried values.
};

}  // namespace einloom
