// Running sums and selection: the kernels whose first loops lie along a row.

#include <algorithm>
#include <bit>

#include "einloom/backend/cuda/plan/kernel_calls.h"
#include "einloom/backend/cuda/plan/kernel_writer.h"
#include "einloom/prim/cumulate.h"
#include "einloom/prim/parts.h"
#include "einloom/prim/top_k.h"

namespace einloom::cuda {
namespace {

// Each chunk adds up the totals of those before it.
constexpr Index kMostChunks = 2048;
constexpr Index kLargestSortedTile = 2048;
// Up to here, searching a tile again for each place beats sorting it.
constexpr Index kMostSelected = 16;

Loops rows_of(const PlacedCall& placed) {
  return in_memory_order(loops_from(prim::kStageFactors, placed.extents), placed.extents,
                         placed.inputs[0].strides);
}

Operand reversed(const Operand& operand, const Extents& extents) {
  Operand result = operand.moved((extents[0] - 1) * operand.strides[0]);
  result.strides[0] *= -1;
  return result;
}

// Sorted lists: `count` of `length` entries for each row.
struct Lists {
  Index count;
  Index length;
  Place place;
};

class Selection {
 public:
  Selection(Recipe& recipe, const PlacedCall& placed)
      : recipe_(recipe),
        placed_(placed),
        rows_(rows_of(placed)),
        row_count_(count_of(placed.extents, rows_)),
        candidates_(placed.extents[0] * placed.extents[1]),
        wanted_(placed.extents[2]),
        merges_(placed.call.as<prim::MergeTopK>() != nullptr) {}

  void plan() {
    Lists lists = list_tiles();
    while (lists.count > 1) lists = merge_pairs(lists);
    KernelWriter writer = start("top_k_results");
    writer.line("const Count row = point / {0}, rank = point % {0};", writer.count(wanted_));
    writer.line("const auto entry = rank < {0} ? {1}[row * {0} + rank] : Entry<T>::none();",
                writer.count(lists.length), entries(writer, lists));
    for (const Operand& out : placed_.outputs) {
      writer.line("[&]{}(row, rank) = entry.{};",
                  writer.accessor(out, placed_.extents, {rows_, {2}}),
                  &out == &placed_.outputs.back() ? "position" : "value");
    }
    writer.launch_for_each(recipe_, row_count_ * wanted_);
  }

 private:
  KernelWriter start(std::string name) const {
    KernelWriter writer(std::move(name), "top_k.cuh",
                        static_cast<double>(row_count_ * candidates_));
    writer.member("using T = {};", name_of(placed_.inputs[0].dtype));
    return writer;
  }
  Lists new_lists(Index count, Index length) {
    return {count, length,
            recipe_.scratch(row_count_ * count * length * 2 * size_of(placed_.inputs[0].dtype))};
  }
  std::string entries(KernelWriter& writer, const Lists& lists) const {
    writer.cover({row_count_ * lists.count * lists.length}, {1});
    return writer.pointer(lists.place, "Entry<T>");
  }

  Lists list_tiles() {
    const Index tile = std::clamp(static_cast<Index>(std::bit_ceil<std::uint64_t>(candidates_)),
                                  Index{64}, kLargestSortedTile);
    const Lists lists = new_lists(divide_up(candidates_, tile), std::min(wanted_, tile));
    const bool sorts = lists.length > kMostSelected;
    const int threads = static_cast<int>(std::clamp<Index>(tile / (sorts ? 2 : 16), 32, 256));
    KernelWriter writer = start("top_k_tiles");
    const auto read = [&](const Operand& operand) {
      return fmt::format("[&]{}(row, candidate)",
                         writer.accessor(operand, placed_.extents, {rows_, {0, 1}}));
    };
    writer.line("const Count row = blockIdx.x / {0}, first = blockIdx.x % {0} * {1};",
                writer.count(lists.count), tile);
    writer.line("{}<T, {}, {}>({}, [&](int i) {{", sorts ? "sort_tile" : "select_from_tile", tile,
                threads, writer.count(lists.length));
    writer.line("const Count candidate = first + i;\nif (candidate >= {}) return Entry<T>::none();",
                writer.count(candidates_));
    writer.line(
        "return Entry<T>{{{}, int({})}};", read(placed_.inputs[0]),
        merges_ ? read(placed_.inputs[1]) : writer.wide(placed_.call.origin[0]) + " + candidate");
    writer.line("}}, [&](int rank, Entry<T> entry) {{ {}[blockIdx.x * {} + rank] = entry; }});",
                entries(writer, lists), writer.count(lists.length));
    writer.launch(recipe_, row_count_ * lists.count, threads);
    return lists;
  }

  Lists merge_pairs(const Lists& lists) {
    const Lists merged = new_lists(divide_up(lists.count, 2), std::min(wanted_, 2 * lists.length));
    KernelWriter writer = start("top_k_merge");
    writer.line("const Count row = point / {0} / {1}, pair = point / {0} % {1};",
                writer.count(merged.length), writer.count(merged.count));
    writer.line("{}[point] = merged_entry<T>(point % {}, {}, [&](int side, Count i) {{",
                entries(writer, merged), writer.count(merged.length), writer.count(lists.length));
    writer.line(
        "const Count list = 2 * pair + side;\nreturn list < {0} ? {1}[(row * {0} + list) * {2} + "
        "i] : Entry<T>::none(); }});",
        writer.count(lists.count), entries(writer, lists), writer.count(lists.length));
    writer.launch_for_each(recipe_, row_count_ * merged.count * merged.length);
    recipe_.release(lists.place);
    return merged;
  }

  Recipe& recipe_;
  const PlacedCall& placed_;
  Loops rows_;
  Index row_count_;
  Index candidates_;
  Index wanted_;
  bool merges_;
};

}  // namespace

void plan_cumulate(Recipe& recipe, const PlacedCall& placed) {
  const prim::Cumulate& how = *placed.call.as<prim::Cumulate>();
  const Extents& extents = placed.extents;
  const Operand x = how.reverse ? reversed(placed.inputs[0], extents) : placed.inputs[0];
  const Operand y = how.reverse ? reversed(placed.outputs[0], extents) : placed.outputs[0];
  const Index own_part = placed.call.origin[1];
  const Index earlier_parts = how.reverse ? extents[2] - 1 - own_part : own_part;
  const Operand parts =
      placed.inputs[1].moved(how.reverse ? (own_part + 1) * placed.inputs[1].strides[2] : 0);

  const Loops rows = rows_of(placed);
  const Index row_count = count_of(extents, rows);
  const bool runs_along =
      row_count < 8 ||
      (extents[0] >= 16 && std::abs(x.strides[0]) < std::abs(x.strides[rows.back()]));
  const Index lanes = runs_along ? 32 : 1;
  const Index enough = std::clamp<Index>(recipe.target.multiprocessors * 1024 / (row_count * lanes),
                                         1, kMostChunks / (runs_along ? 1 : 16));
  const Index chunk_length = round_up(divide_up(extents[0], enough), 32 * lanes);
  const Extents sizes{row_count, divide_up(extents[0], chunk_length)};
  const Operand totals = recipe.scratch(is_float(x.dtype) ? DType::Float64 : DType::UInt64, sizes,
                                        runs_along ? Loops{0, 1} : Loops{1, 0});

  for (const bool is_last : {false, true}) {
    if (!is_last && sizes[1] == 1) continue;
    constexpr int kThreads = 128;
    KernelWriter writer(is_last ? "cumulate" : "cumulate_totals", "cumulate.cuh",
                        static_cast<double>(row_count * extents[0]));
    writer.line("const Chunk<{}, Count> chunk{{{}, {}, {}}};", lanes, writer.count(row_count),
                writer.count(extents[0]), writer.count(chunk_length));
    writer.line("const auto x = [&]{};", writer.accessor(x, extents, {rows, {0}}));
    writer.line("const auto totals = [&]{};", writer.accessor(totals, sizes, {{0}, {1}}));
    if (is_last) {
      writer.line("cumulate_chunk<{}, {}>(chunk, x, [&]{}, totals, [&]{}, {});",
                  name_of(totals.dtype), how.exclusive, writer.accessor(y, extents, {rows, {0}}),
                  writer.accessor(parts, extents, {rows, {2}}), writer.count(earlier_parts));
    } else {
      writer.line("sum_chunk<{}>(chunk, x, totals);", name_of(totals.dtype));
    }
    writer.cover({element_count(sizes) + kThreads}, {lanes});
    writer.launch(recipe, divide_up(element_count(sizes) * lanes, kThreads), kThreads);
  }
}

void plan_top_k(Recipe& recipe, const PlacedCall& placed) { Selection(recipe, placed).plan(); }

}  // namespace einloom::cuda
