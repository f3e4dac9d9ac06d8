#include <algorithm>
#include <map>

#include "einloom/backend/cuda/plan/loop.h"
#include "einloom/backend/cuda/plan/tile.h"

namespace einloom::cuda {
namespace {

constexpr int kTransposingThreads = 256;
// Each thread then has 64 bytes in flight, and several blocks fit on a multiprocessor.
constexpr Index kTransposedBytes = 16 << 10;
// Fewer stay in the cache, where scattered reads take less time than a launch.
constexpr Index kFewestTransposed = 1 << 18;

}  // namespace

bool plan_transposition(Recipe& recipe, const PlacedLoop& placed) {
  const FusedLoop& loop = placed.loop;
  const Index points = element_count(loop.extents);
  const auto reduces = [](const LoopOutput& output) { return output.combiner.has_value(); };
  if (points < kFewestTransposed || std::ranges::any_of(loop.outputs, reduces)) return false;

  const Loops order = moving_loops(loop.extents, loop.outputs[0].strides);
  std::vector<const Extents*> strides{&loop.outputs[0].strides};
  std::map<int, Loops> crossing;  // By step: its order.
  Index bytes_per_point = 0;
  for (int i = 0; i < std::ssize(loop.steps); ++i) {
    const ScalarStep& step = loop.steps[i];
    if (step.kind != ScalarStep::Kind::Load || step.strides[order.back()] == 0) continue;
    Loops own = moving_loops(loop.extents, step.strides);
    if (own.back() == order.back() || count_of(loop.extents, own) < kFewestTransposed) continue;
    crossing[i] = std::move(own);
    strides.push_back(&step.strides);
    bytes_per_point += std::max(size_of(step.dtype), 2);
  }
  if (crossing.empty()) return false;

  // Smaller tiles keep every multiprocessor busy on a small array.
  const Index budget =
      std::min(kTransposedBytes / bytes_per_point,
               std::max<Index>(1024, points / (4 * recipe.target.multiprocessors)));
  const Tile tile = Tile::grow(
      loop.extents, strides, [&](const Extents& sizes) { return element_count(sizes) <= budget; });
  KernelWriter writer(placed.name() + "_transposed", "scalar.cuh", static_cast<double>(points));
  tile.write_origin(writer, "blockIdx.x", order);
  const auto element = [&](const Operand& operand) {
    return fmt::format("{}[{}]", writer.pointer(operand),
                       tile.global_offset(writer, operand.strides));
  };

  std::map<int, std::string> staged;
  for (const auto& entry : crossing) {
    const Operand input = placed.input_of(loop.steps[entry.first]);
    const Extents local = tile.padded_strides(entry.second);
    writer.line("__shared__ {} staged{}[{}];", name_of(input.dtype), entry.first, tile.span(local));
    staged[entry.first] = fmt::format("staged{}[{}]", entry.first, tile.local_offset(local));
    tile.write_sweep(writer, entry.second, kTransposingThreads, [&] {
      writer.line("stage(&{}, &{}, is_inside);", staged[entry.first], element(input));
    });
  }
  writer.line("end_group_of_copies();\nawait_copies<0>();\n__syncthreads();");
  tile.write_sweep(writer, order, kTransposingThreads, [&] {
    writer.line("if (is_inside) {{");
    write_steps(writer, loop, [&](int i) {
      const ScalarStep& step = loop.steps[i];
      if (step.kind != ScalarStep::Kind::Load) return tile.global_offset(writer, step.strides);
      return staged.contains(i) ? staged[i] : element(placed.input_of(step));
    });
    for (std::size_t i = 0; i < loop.outputs.size(); ++i) {
      const Operand& output = placed.outputs[i];
      writer.line("{} = convert<{}>(s{});", element(output), name_of(output.dtype),
                  loop.outputs[i].step);
    }
    writer.line("}}");
  });
  writer.launch(recipe, element_count(tile.counts()), kTransposingThreads);
  return true;
}

}  // namespace einloom::cuda
