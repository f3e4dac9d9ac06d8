#pragma once

#include <optional>
#include <vector>

#include "einloom/prim/loop.h"

namespace einloom {

/// Builds a Loop. Ask for parameters, compute with them as with any tensors, and finish. Whatever
/// doesn't depend on a parameter stays outside the loop.
class LoopTracer {
 public:
  /// Without a trip count, the last carried value is the condition.
  LoopTracer(Graph graph, std::optional<Index> trip_count, bool reverse = false);

  /// A value that starts as `initial`.
  Tensor carry(const Tensor& initial);
  /// The current entry along the first dimension of `tensor`.
  Tensor slice(const Tensor& tensor);

  struct Results {
    std::vector<Tensor> last;
    /// The first dimension has a name that no layout is likely to use.
    std::vector<Tensor> stacked;
  };
  /// `next` has the types, shapes and meshes of the carried values, in their order.
  Results finish(const std::vector<Tensor>& next, const std::vector<Tensor>& stacked) &&;

 private:
  Graph graph_;
  std::optional<Index> trip_count_;
  bool reverse_;
  ValueId first_value_;
  std::vector<Tensor> initial_;
  std::vector<ValueId> carried_;
  std::vector<std::pair<ValueId, Tensor>> slices_;
};

}  // namespace einloom
