#include "einloom/program/attention_call.h"

#include <algorithm>

namespace einloom {

AttentionCall::AttentionCall(const BoundCall& bound)
    : spec(bound.call.as<prim::Attention>()->spec) {
  const auto loops_of = [&](int axis) {
    std::vector<int> loops;
    for (int loop = 0; loop < std::ssize(spec.axes); ++loop) {
      if (axis == 0 ? spec.axes[loop] == 0 : (spec.axes[loop] & axis) != 0) loops.push_back(loop);
    }
    return loops;
  };
  std::vector<int> batch_loops = loops_of(0);
  const auto is_own = [&](int loop) { return bound.outputs[0].strides[loop] != 0; };
  for (const int loop : std::ranges::stable_partition(batch_loops, is_own)) {
    sharing *= bound.extents[loop];
  }

  const auto locate = [&](DType dtype, const Extents& strides, Index start) {
    const auto offsets = [&](const std::vector<int>& loops, Index first) {
      Extents all{first};
      for (const int loop : loops) {
        for (const Index base : std::exchange(all, {})) {
          for (Index i = 0; i < bound.extents[loop]; ++i) all.push_back(base + i * strides[loop]);
        }
      }
      return all;
    };
    const auto stride = [&](int axis) { return strides[loops_of(axis)[0]]; };
    return AttentionArray{dtype,
                          offsets(batch_loops, start),
                          offsets(loops_of(prim::kKeyHeadAxis), 0),
                          offsets(loops_of(prim::kSoftmaxHeadAxis), 0),
                          offsets(loops_of(prim::kValueHeadAxis), 0),
                          stride(prim::kQueryAxis),
                          stride(prim::kMemoryAxis),
                          stride(prim::kKeyAxis),
                          stride(prim::kValueAxis)};
  };
  for (const StridedAccess& x : bound.inputs) inputs.push_back(locate(x.dtype, x.strides, 0));
  for (const StridedAccess& y : bound.outputs) outputs.push_back(locate(y.dtype, y.strides, 0));
  Index first_draw = 0;
  for (std::size_t loop = 0; loop < spec.axes.size(); ++loop) {
    first_draw += bound.call.origin[loop] * spec.draw_strides[loop];
  }
  draws = locate(DType::UInt64, spec.draw_strides, first_draw);

  const auto extent = [&](int axis) { return bound.extents[loops_of(axis)[0]]; };
  batches = std::ssize(draws.batches);
  key_heads = std::ssize(draws.key_heads);
  softmax_heads = std::ssize(draws.softmax_heads);
  value_heads = std::ssize(draws.value_heads);
  queries = extent(prim::kQueryAxis);
  keys = extent(prim::kMemoryAxis);
  key_size = extent(prim::kKeyAxis);
  value_size = extent(prim::kValueAxis);
}

}  // namespace einloom
