// Kernels that take an index into loop 0 from an operand.

#include <algorithm>

#include "einloom/backend/cuda/plan/kernel_calls.h"
#include "einloom/backend/cuda/plan/loop.h"

namespace einloom::cuda {
namespace {

// One thread for each point of some loops.
class Pointwise {
 public:
  Pointwise(std::string name, const PlacedCall& placed, Extents extents, Loops loops)
      : writer(std::move(name), "elements.cuh", static_cast<double>(count_of(extents, loops))),
        placed_(placed),
        extents_(std::move(extents)),
        loops_(std::move(loops)) {}

  std::string address(const Operand& operand) {
    return fmt::format("({} + {})", writer.pointer(operand),
                       writer.offset("point", extents_, operand.strides, loops_));
  }
  /// Declares `row`, and leaves if the index lies outside this shard, or the `part`-th after it.
  void write_row(const Operand& indices, Index part = 0) {
    writer.line(
        "const uint64 row = uint64(int64(*{})) - uint64({});\nif (row >= uint64({})) return;",
        address(indices), writer.wide(placed_.call.origin[0] + part * extents_[0]),
        writer.wide(extents_[0]));
  }
  std::string address_in_row(const Operand& operand) {
    return fmt::format("({} + Offset(row) * {})", address(operand),
                       writer.signed_offset(operand.strides[0]));
  }
  void launch(Recipe& recipe) { writer.launch_for_each(recipe, count_of(extents_, loops_)); }

  KernelWriter writer;

 private:
  const PlacedCall& placed_;
  Extents extents_;
  Loops loops_;
};

enum OverwriteOperand { kOld, kEntry, kIndex, kOrigin, kBegin };

// A thread has all the slots of one element, so it can lift them out before it puts them back.
void plan_reordering(Recipe& recipe, const PlacedCall& placed) {
  const Operand& out = placed.outputs[0];
  const Loops loops =
      in_memory_order(joined({{0}, loops_from(2, placed.extents)}), placed.extents, out.strides);
  Pointwise kernel("reorder", placed, placed.extents, loops);
  KernelWriter& writer = kernel.writer;
  const Index slots = placed.extents[1];
  writer.line("const int64 place = {} + {};", writer.wide(placed.call.origin[0]),
              writer.offset("point", placed.extents, dense_strides(placed.extents, {0}), loops));
  writer.line("if (place < *{} || place >= *{}) return;", kernel.address(placed.inputs[kBegin]),
              kernel.address(placed.inputs[kIndex]));
  writer.line("auto* const first = {};\nconst Offset step = {};\n{} lifted[{}];",
              kernel.address(out), writer.signed_offset(out.strides[1]), name_of(out.dtype), slots);
  writer.line("for (int slot = 0; slot < {}; ++slot) {{\nconst uint64 origin = {}[slot * {}];",
              slots, kernel.address(placed.inputs[kOrigin]),
              writer.signed_offset(placed.inputs[kOrigin].strides[1]));
  writer.line(
      "lifted[slot] = first[Offset(origin < {0} ? origin : slot) * step]; }}\nfor (int slot = 0; "
      "slot < {0}; ++slot) first[slot * step] = lifted[slot];",
      slots);
  kernel.launch(recipe);
}

}  // namespace

void plan_gather(Recipe& recipe, const PlacedCall& placed) {
  std::vector<Operand> tables = placed.inputs;
  tables.erase(tables.begin() + 1);
  Operand out = placed.outputs[0];
  const Operand& indices = placed.inputs[1];
  Extents extents = placed.extents;
  const Loops loops = in_memory_order(loops_from(1, extents), extents, out.strides);
  Index vector = loops.empty() || indices.strides[loops.back()] != 0 ? 1 : 16 / size_of(out.dtype);
  const auto packs = [&](const Operand& operand) {
    return operand.packs(extents, loops.back(), vector);
  };
  while (vector > 1 && !(packs(out) && std::ranges::all_of(tables, packs))) vector /= 2;
  if (vector > 1) {
    extents[loops.back()] /= vector;
    out.strides[loops.back()] = vector;
    for (Operand& table : tables) table.strides[loops.back()] = vector;
  }
  Pointwise kernel("gather", placed, extents, loops);
  KernelWriter& writer = kernel.writer;
  writer.line("Pack<{}, {}> found{{}};", name_of(out.dtype), vector);
  for (Index part = 0; part < std::ssize(tables); ++part) {
    writer.line("[&] {{");
    kernel.write_row(indices, part);
    writer.line("const auto elements = load<{}>({}{});", vector,
                kernel.address_in_row(tables[part]), vector == 1 ? ", 0" : "");
    writer.open_unrolled("v", vector);
    writer.line("found[v] = convert<{}>(elements[v]); }}\n}}();", name_of(out.dtype));
  }
  writer.line("store({}{}, found);", kernel.address(out), vector == 1 ? ", 0" : "");
  kernel.launch(recipe);
}

// Atomic additions come in any order. In double precision, that hardly ever shows in a float32.
void plan_scatter(Recipe& recipe, const PlacedCall& placed) {
  const Operand& updates = placed.inputs[0];
  const Operand& out = placed.outputs[0];
  const DType part = is_inexact(out.dtype) ? DType::Float64 : DType::UInt64;
  const DType wide = is_complex(out.dtype) ? DType::Complex128 : part;
  const Operand sums =
      recipe.scratch(wide, placed.extents, moving_loops(placed.extents, out.strides));
  plan_zeros(recipe, placed.extents, sums);

  Pointwise kernel("scatter", placed, placed.extents,
                   in_memory_order(loops_from(1, placed.extents), placed.extents, updates.strides));
  kernel.write_row(placed.inputs[1]);
  kernel.writer.line("const auto term = convert<{}>(*{});", name_of(wide), kernel.address(updates));
  kernel.writer.line(
      "for (int i = 0; i < {0}; ++i) atomicAdd(({1}*){2} + i, ((const {1}*)&term)[i]);",
      size_of(wide) / size_of(part), name_of(part), kernel.address_in_row(sums));
  kernel.launch(recipe);
  plan_copy(recipe, placed.extents, sums, out);
}

void plan_overwrite(Recipe& recipe, const PlacedCall& placed) {
  const Operand& out = placed.outputs[0];
  if (placed.inputs[kOld].place != out.place)
    plan_copy(recipe, placed.extents, placed.inputs[kOld], out);
  if (placed.inputs.size() > kOrigin) plan_reordering(recipe, placed);
  Pointwise kernel("overwrite", placed, placed.extents,
                   in_memory_order(loops_from(1, placed.extents), placed.extents, out.strides));
  kernel.write_row(placed.inputs[kIndex]);
  kernel.writer.line("*{} = *{};", kernel.address_in_row(out),
                     kernel.address(placed.inputs[kEntry]));
  kernel.launch(recipe);
}

}  // namespace einloom::cuda
