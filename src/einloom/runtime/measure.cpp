#include "einloom/runtime/measure.h"

#include <algorithm>
#include <bit>
#include <chrono>

#include "einloom/comm/world.h"
#include "einloom/ops/named_einsum.h"
#include "einloom/ops/reductions.h"
#include "einloom/runtime/runtime.h"

namespace einloom {
namespace {

// Large enough to reach the peak, and to leave every cache; small enough to take a moment.
constexpr Index kMatrixSide = 1024;
constexpr Index kStreamedElements = Index{1} << 24;
// The size of a layer's gradient.
constexpr Index kSentElements = Index{1} << 20;
// Enough dependent messages to outweigh the cost of a call.
constexpr int kChainedMessages = 64;
// A count, not a time, so that all ranks make the same calls.
constexpr int kSamples = 9;

class Probe {
 public:
  // Each rank has its own part of a variable that is `apart`.
  Tensor variable(const Shape& shape, bool apart = true) const {
    return get_variable(mesh_, graph_.unique_name("probe"),
                        apart ? Shape{{"rank", rank_count()}} + shape : shape);
  }

  double median_seconds(const Update& update) const {
    const Runtime runtime(graph_, {.mesh_shape = {{"all", rank_count()}}, .layout = "rank:all"});
    const CompiledProgram program = runtime.compile({}, {update});
    program();
    std::vector<double> times;
    for (int sample = 0; sample < kSamples; ++sample) {
      const auto start = std::chrono::steady_clock::now();
      program();
      times.push_back(
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    std::ranges::sort(times);
    return times[kSamples / 2];
  }

 private:
  Graph graph_;
  Mesh mesh_{graph_, "mesh"};
};

// The inverse of what the cost model says of an all-reduce.
Link measure_link(const Probe& probe, const Machine& machine) {
  const auto all_reduces = [&](const Shape& shape, int count) {
    const Tensor terms = probe.variable(shape);
    Tensor sum = reduce_sum(terms, {.reduced_dim = "rank"});
    for (int i = 1; i < count; ++i) sum = reduce_sum(terms * sum, {.reduced_dim = "rank"});
    return probe.median_seconds(assign(probe.variable(shape, false), sum)) / count;
  };
  const auto ranks = static_cast<unsigned>(rank_count());
  const double bytes = kSentElements * sizeof(float);
  const double brief = all_reduces({}, kChainedMessages);
  const double whole = all_reduces({{"i", kSentElements}}, 1);
  const double sending = std::max(whole - brief - 4 * bytes / machine.memory_bandwidth, whole / 4);
  return {brief / (ranks == 2 ? 1 : 2 * std::bit_width(ranks - 1)),
          2 * bytes * (ranks - 1) / ranks / sending};
}

}  // namespace

Machine measure_machine() {
  const Probe probe;
  const Dimension i{"i", kMatrixSide}, j{"j", kMatrixSide}, k{"k", kMatrixSide};
  const Tensor product = probe.variable({i, k});
  const Update multiply =
      assign(product, einsum({probe.variable({i, j}), probe.variable({j, k})}, product.shape()));
  const Shape stream{{"i", kStreamedElements}};
  const Update add = assign_add(probe.variable(stream), probe.variable(stream));

  Machine machine{
      .flops = 2.0 * kMatrixSide * kMatrixSide * kMatrixSide / probe.median_seconds(multiply),
      .memory_bandwidth = 3.0 * kStreamedElements * sizeof(float) / probe.median_seconds(add)};
  if (rank_count() > 1) machine.link = measure_link(probe, machine);
  return machine;
}

}  // namespace einloom
