#include <algorithm>
#include <cstdlib>

#include "einloom/backend/cpu/fused/simplify.h"
#include "einloom/backend/cpu/fused/tile_program.h"
#include "einloom/prim/scalar_math.h"

namespace einloom::cpu::fused {
namespace {

using Kind = ScalarStep::Kind;

/// Tiles shrink until their registers fit this, which leaves L1 room for the operands in memory.
constexpr Index kRegisterBudget = 20 << 10;
/// Below this, calls cost more than spilling to L2 does.
constexpr Index kSmallestTile = 256;
/// Kernels take turns often enough, at this size, for arithmetic to overlap with prefetching.
constexpr Index kLargestTile = 1024;
/// A lone kernel has no turns to take.
constexpr Index kLoneKernelTile = 4096;
/// A chain touches few of its registers.
constexpr Index kLoneChainBudget = 2 * kRegisterBudget;

/// Roughly the cycles for a vector. It decides only how much work a thread gets at a time.
Index cost_of(ScalarFunction function) {
  using enum ScalarFunction;
  if (function == Divide || function == Sqrt || function == Rsqrt) return 4;
  const bool is_slow = (function >= Pow && function <= ErfInv) || function == Atan2 ||
                       function == Hash || function == Uniform;
  return is_slow ? 16 : 1;
}

std::optional<ChainOperation> conversion_of(ScalarFunction function, DType from, DType to) {
  using enum ChainOperation;
  if (function != ScalarFunction::Cast) return std::nullopt;
  if (is_half(from)) return from == DType::Float16 ? LoadFloat16 : LoadBFloat16;
  if (from != DType::Float32) return std::nullopt;
  if (is_half(to)) return to == DType::Float16 ? StoreFloat16 : StoreBFloat16;
  if (to == DType::Int32) return StoreInt32;
  return std::nullopt;
}

/// Whether a loop does nothing but reduce floats, or halves as float32, that lie in long rows. One
/// kernel then reads several rows where they lie.
bool only_reduces_long_rows(const FusedLoop& loop) {
  const std::vector<ScalarStep>& steps = loop.steps;
  if (loop.outputs.size() != 1 || !loop.outputs[0].combiner || steps[0].kind != Kind::Load)
    return false;
  const bool only_widens = steps.size() == 2 && is_half(steps[0].dtype) &&
                           steps[1].kind == Kind::Apply &&
                           steps[1].function == ScalarFunction::Cast;
  return (steps.size() == 1 || only_widens) && is_float(steps[0].dtype) &&
         loop.extents.back() >= Tiling::kLongRow && steps[0].strides.back() == 1;
}

/// Where a step's value is, and what it varies with.
struct Value {
  int level = 0;
  bool by_row = false;
  bool by_column = false;
  int memory = -1;    ///< A load's slot.
  int packed = -1;    ///< The slot of its dense tile, or of its copies if it is uniform.
  int expanded = -1;  ///< The slot of a whole tile of a uniform value.
  TileStrides strides;

  bool is_mask = false;  ///< A comparison's result as a chain leaves it.

  bool uniform() const { return !by_row && !by_column; }
  Span span() const { return by_row ? Span::Tile : (by_column ? Span::AllRows : Span::Uniform); }
};

class Compiler {
 public:
  Compiler(const FusedLoop& loop, Traffic traffic, Index capacity)
      : loop_(loop),
        traffic_(traffic),
        reduces_in_place_(only_reduces_long_rows(loop) && loop.outputs[0].strides.back() == 0),
        program_{Tiling(loop, capacity, reduces_in_place_ ? kUniformCopies : 1)},
        values_(loop.steps.size()) {}

  /// `original` knows the types of reduced outputs.
  TileProgram compile(const FusedLoop& original) && {
    for (int step = 0; step < (reduces_in_place_ ? 1 : std::ssize(values_)); ++step) add_step(step);
    for (int i = 0; i < std::ssize(loop_.outputs); ++i) {
      const LoopOutput& output = loop_.outputs[i];
      if (output.step < 0) continue;
      const DType dtype = original.steps[original.outputs[i].step].dtype;
      const int slot = add_slot({Slot::Kind::Output, i, size_of(dtype), false, output.strides});
      if (output.combiner) {
        add_reduction(output, *output.combiner, slot, dtype);
      } else {
        add_store(output, slot);
      }
    }
    schedule(program_);
    return std::move(program_);
  }

 private:
  const Tiling& tiling() const { return program_.tiling; }
  int innermost_level() const { return static_cast<int>(tiling().grid.size()); }
  bool totals_are_single() const { return tiling().rows.size == 1 || tiling().rows.reduced; }
  int bytes_of(int step) const { return size_of(loop_.steps[step].dtype); }

  int add_slot(Slot slot) {
    program_.slots.push_back(std::move(slot));
    return static_cast<int>(program_.slots.size()) - 1;
  }

  int add_register(int element_bytes, bool uniform) {
    return add_slot({Slot::Kind::Register, 0, element_bytes, uniform});
  }

  int add_totals(int element_bytes, bool few) {
    return add_slot({Slot::Kind::Totals, 0, element_bytes, few});
  }

  int add_constant(const Scalar& value, DType dtype) {
    std::vector<std::byte>& constants = program_.constants;
    const Index offset = std::ssize(constants);
    constants.resize(offset + kUniformCopies * size_of(dtype));
    visit_dtype(dtype, [&]<class T>(T) {
      std::fill_n(reinterpret_cast<T*>(constants.data() + offset), kUniformCopies, value.as<T>());
    });
    return add_slot({Slot::Kind::Constant, offset, size_of(dtype), true});
  }

  void emit(const Instruction& instruction, Index cost) {
    program_.instructions.push_back(instruction);
    if (instruction.level < innermost_level() || instruction.span < Span::Largest) return;
    program_.cost += cost * divide_up(program_.slots[instruction.out].element_bytes, sizeof(float));
  }

  void emit_copy(int out, TileStrides out_strides, int in, TileStrides in_strides, Span span,
                 int level) {
    emit({.out = out,
          .in = {in, in, in},
          .span = span,
          .level = level,
          .copy = find_copy_kernel(program_.slots[in].element_bytes),
          .out_strides = out_strides,
          .in_strides = in_strides},
         in_strides.column == 0 || in_strides.column == 1 ? 1 : 8);
  }

  Value varying_with(const Extents& strides) const {
    Value value{.strides = tiling().tile_strides(strides)};
    value.by_row = value.strides.row != 0;
    value.by_column = value.strides.column != 0;
    for (int depth = 0; depth < innermost_level(); ++depth) {
      // Packed rows are as long as the tile's, which may differ from the previous tile's.
      const bool repacks = value.by_row && depth == tiling().columns.grid_loop;
      if (repacks || strides[tiling().grid[depth].axis] != 0) value.level = depth + 1;
    }
    return value;
  }

  /// Loads that can't be read in place are copied only once something asks for them.
  int packed(int step) {
    Value& value = values_[step];
    if (value.packed < 0) {
      value.packed = add_register(bytes_of(step), value.uniform());
      emit_copy(value.packed, {kPacked, 1}, value.memory, value.strides, value.span(), value.level);
    }
    return value.packed;
  }

  int whole_tile(int step) {
    Value& value = values_[step];
    if (!value.uniform() || tiling().points() <= kUniformCopies) return packed(step);
    if (value.expanded < 0) {
      value.expanded = add_register(bytes_of(step), false);
      const bool is_load = value.packed < 0;
      emit_copy(value.expanded, {kPacked, 1}, is_load ? value.memory : value.packed, {},
                Span::Largest, value.level);
    }
    return value.expanded;
  }

  void add_step(int index) {
    const ScalarStep& step = loop_.steps[index];
    Value& value = values_[index];
    if (step.kind == Kind::Apply) return add_apply(index, value);
    if (step.kind == Kind::Constant) {
      value.packed = add_constant(step.constant, step.dtype);
      return;
    }
    value = varying_with(step.strides);
    if (step.kind == Kind::Position) return add_position(step, value);
    value.memory = add_slot({Slot::Kind::Input, step.input, bytes_of(index), false, step.strides});
    if (traffic_ == Traffic::Buffered) {
      packed(index);
    } else if (tiling().is_dense(value.strides)) {
      value.packed = value.memory;
      program_.cost += divide_up(bytes_of(index), sizeof(float));
    }
  }

  void add_position(const ScalarStep& step, Value& value) {
    const int start =
        add_slot({Slot::Kind::Position, step.constant.as<Index>(), 1, false, step.strides});
    value.packed = add_register(size_of(step.dtype), value.uniform());
    emit({.out = value.packed,
          .in = {start, start, start},
          .span = value.span(),
          .level = value.level,
          .position = find_position_kernel(),
          .in_strides = value.strides},
         1);
  }

  /// Whether a step compares floats only so that others of that type can be chosen.
  bool only_selects(int index) const {
    using enum ScalarFunction;
    const ScalarStep& step = loop_.steps[index];
    const DType dtype = loop_.steps[step.operands[0]].dtype;
    const ScalarFunction function = step.function;
    const auto allows = [&](const ScalarStep& user) {
      return std::ranges::count(user.operands, index) == 0 ||
             (user.dtype == dtype && (user.function == Where || user.function == Cast));
    };
    return (function == Equal || function == NotEqual || function == Less ||
            function == LessEqual) &&
           find_chain_kernel(dtype) != nullptr && std::ranges::all_of(loop_.steps, allows) &&
           std::ranges::count(loop_.outputs, index, &LoopOutput::step) == 0;
  }

  /// A comparison that gives a mask, or a Where or Cast that reads one.
  void add_mask_link(const ScalarStep& step, const std::array<int, 3>& operands, Value& value) {
    const DType dtype = value.is_mask ? loop_.steps[operands[0]].dtype : step.dtype;
    Instruction instruction{.span = value.span(),
                            .level = value.level,
                            .function = step.function,
                            .chain = find_chain_kernel(dtype)};
    if (!value.is_mask) instruction.link = ChainOperation::Select;
    for (int i = 0; i < 3; ++i) {
      const bool is_number = step.function == ScalarFunction::Cast && i > 0;
      instruction.in[i] = is_number ? add_constant(2 - i, dtype) : packed(operands[i]);
      if (is_number || values_[operands[i]].uniform()) instruction.uniform |= 1U << i;
    }
    instruction.out = value.packed = add_register(size_of(dtype), false);
    emit(instruction, 1);
  }

  void add_apply(int index, Value& value) {
    const ScalarStep& step = loop_.steps[index];
    std::array<int, 3> operands = step.operands;
    for (int& operand : operands) {
      if (operand < 0) operand = operands[0];
      value.level = std::max(value.level, values_[operand].level);
      value.by_row |= values_[operand].by_row;
      value.by_column |= values_[operand].by_column;
    }
    value.is_mask = !value.uniform() && only_selects(index);
    if (value.is_mask || values_[operands[0]].is_mask) return add_mask_link(step, operands, value);
    // The second operand has the type that Where selects, and every other function's only type.
    const DType operand_type = loop_.steps[operands[1]].dtype;
    const MapKernel kernel = find_map_kernel(step.function, operand_type, step.dtype);
    const auto conversion = conversion_of(step.function, operand_type, step.dtype);
    const bool may_chain = conversion || operand_type == step.dtype;
    const DType chain_type = conversion ? DType::Float32 : step.dtype;
    Instruction instruction{.map = kernel.run,
                            .span = value.span(),
                            .level = value.level,
                            .function = step.function,
                            .chain = may_chain ? find_chain_kernel(chain_type) : nullptr,
                            .link = conversion};
    for (int i = 0; i < 3; ++i) {
      const bool may_be_uniform = kernel.takes_uniform || value.uniform();
      instruction.in[i] = may_be_uniform ? packed(operands[i]) : whole_tile(operands[i]);
      // A uniform result may overwrite its operand, whose first vector then can't stand for the
      // rest.
      if (kernel.takes_uniform && values_[operands[i]].uniform() && !value.uniform()) {
        instruction.uniform |= 1U << i;
      }
    }
    instruction.out = value.packed = add_register(size_of(step.dtype), value.uniform());
    const bool once = value.uniform() && !kernel.takes_uniform;
    if (once) instruction.span = Span::One;
    emit(instruction, cost_of(step.function));
    if (once) emit_copy(value.packed, {kPacked, 1}, value.packed, {}, Span::Uniform, value.level);
  }

  void add_store(const LoopOutput& output, int slot) {
    const Value& value = values_[output.step];
    const TileStrides strides = tiling().tile_strides(output.strides);
    // A transposition writes a few bytes of many rows at a time, so it goes by way of a register.
    if (std::abs(value.strides.row) == 1 && value.by_column && !tiling().is_dense(strides)) {
      packed(output.step);
    }
    if (value.packed < 0) {
      return emit_copy(slot, strides, value.memory, value.strides, Span::Tile, innermost_level());
    }
    if (traffic_ == Traffic::Streamed && !value.uniform() && tiling().is_dense(strides)) {
      emit_copy(slot, strides, value.packed, {kPacked, 1}, Span::Tile, innermost_level());
      program_.instructions.back().copy = find_streaming_kernel(bytes_of(output.step));
      program_.streams = true;
      return;
    }
    const bool fills_each_tile = value.level == innermost_level() && !value.uniform() &&
                                 (value.by_row || tiling().rows.size == 1);
    if (Slot& home = program_.slots[value.packed]; traffic_ != Traffic::Buffered &&
                                                   home.kind == Slot::Kind::Register &&
                                                   fills_each_tile && tiling().is_dense(strides)) {
      home = std::move(program_.slots.back());  // The value is computed where it belongs.
      program_.slots.pop_back();
      return;
    }
    emit_copy(slot, strides, value.packed,
              value.uniform() ? TileStrides{} : TileStrides{kPacked, 1}, Span::Tile,
              innermost_level());
  }

  void add_reduction(const LoopOutput& output, Combiner combiner, int slot, DType stored) {
    const DType dtype = loop_.steps[output.step].dtype;
    const int bytes = size_of(dtype);
    const Index totals = tiling().columns.reduced ? tiling().rows.size : tiling().points();
    const bool few = totals <= kUniformCopies;
    const auto narrowing = [&] { return find_map_kernel(ScalarFunction::Cast, dtype, stored).run; };
    const ScalarFunction function = scalar_math::function_of(combiner);
    const MapFunction combine = find_map_kernel(function, dtype, dtype).run;
    const int block_totals = add_totals(bytes, few);
    int value = reduces_in_place_ ? values_[0].memory : whole_tile(output.step);
    Instruction fold{.in = {value, value, value},
                     .level = innermost_level(),
                     .function = function,
                     .chain = find_chain_kernel(dtype)};
    // A chain that has just computed the terms can add them up without storing them.
    const bool has_partial_sums =
        !reduces_in_place_ && tiling().columns.reduced && totals_are_single() &&
        combiner == Combiner::Sum && fold.chain != nullptr &&
        loop_.steps[output.step].kind == Kind::Apply && tiling().points() > kUniformCopies;
    if (has_partial_sums) {
      fold.link = ChainOperation::Sum;
      fold.out = value = add_totals(bytes, true);
      emit(fold, 0);
    } else if (!tiling().columns.reduced) {
      fold.map = combine;
      fold.out = fold.in[1] = block_totals;
      emit(fold, 0);
    }
    const bool folds = only_reduces_long_rows(loop_) && tiling().rows.size == 1;
    program_.reductions.push_back(
        {.value = value,
         .identity = add_constant(identity_of(combiner, dtype), dtype),
         .output = slot,
         .row_totals = add_totals(bytes, few || !tiling().columns.reduced),
         .block_totals = block_totals,
         .totals = add_totals(bytes, few),
         .row_stride = reduces_in_place_ ? values_[0].strides.row : kPacked,
         .has_partial_sums = has_partial_sums,
         .output_strides = tiling().tile_strides(output.strides),
         .element_bytes = bytes,
         .reduce_rows =
             find_reduce_kernel(combiner, reduces_in_place_ ? loop_.steps[0].dtype : dtype),
         .reduce_totals = find_reduce_kernel(combiner, dtype),
         .fold_rows = folds ? find_fold_kernel(combiner, loop_.steps[0].dtype) : nullptr,
         .folded = values_[0].memory,
         .combine = combine,
         .narrow = stored == dtype ? nullptr : narrowing(),
         .copy = find_copy_kernel(bytes),
         .store = find_copy_kernel(size_of(stored))});
    program_.cost += divide_up(bytes, sizeof(float));
  }

  const FusedLoop& loop_;
  Traffic traffic_;
  bool reduces_in_place_;  // Along the rows.
  TileProgram program_;
  std::vector<Value> values_;
};

}  // namespace

TileProgram compile(const FusedLoop& loop, Traffic traffic) {
  const FusedLoop simple = simplify(loop);
  const auto fitting = [&](Index largest, Index budget) {
    for (Index capacity = largest;; capacity /= 2) {
      TileProgram program = Compiler(simple, traffic, capacity).compile(loop);
      if (program.register_bytes <= budget || capacity <= kSmallestTile) return program;
    }
  };
  // Reading and streaming take turns, so they overlap only if these are short.
  if (traffic == Traffic::Streamed) return fitting(kSmallestTile, kRegisterBudget);
  if (std::ranges::count(simple.steps, Kind::Apply, &ScalarStep::kind) <= 1) {
    return fitting(kLoneKernelTile, kRegisterBudget);
  }
  TileProgram program = fitting(kLargestTile, kRegisterBudget);
  if (program.tiling.grid.empty() ||
      std::ranges::count_if(program.instructions, &Instruction::is_long) > 1) {
    return program;
  }
  return fitting(kLoneKernelTile, kLoneChainBudget);
}

}  // namespace einloom::cpu::fused
