#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "einloom/backend/cpu/fused/tile_program.h"

namespace einloom::cpu::fused {
namespace {

// Covers the latency of memory at its full rate. A quarter of this left AdamW 40% slower.
constexpr Index kPrefetchBytes = 4096;

constexpr int kLoadToRound =
    chain_code(ChainOperation::RoundToFloat16) - chain_code(ChainOperation::LoadFloat16);

/// The operation that computes `function` of the block and an operand, or of those two swapped.
std::optional<ChainOperation> operation_of(ScalarFunction function, bool swapped) {
  using enum ChainOperation;
  // clang-format off
  switch (function) {
    case ScalarFunction::Add: return Add;
    case ScalarFunction::Multiply: return Multiply;
    case ScalarFunction::Subtract: return swapped ? SubtractFrom : Subtract;
    case ScalarFunction::Divide: return swapped ? DivideInto : Divide;
    case ScalarFunction::Equal: return Equal;
    case ScalarFunction::NotEqual: return NotEqual;
    case ScalarFunction::Less: return swapped ? Greater : Less;
    case ScalarFunction::LessEqual: return swapped ? GreaterEqual : LessEqual;
    case ScalarFunction::Negative: return Negative;
    case ScalarFunction::Abs: return Abs;
    case ScalarFunction::Floor: return Floor;
    case ScalarFunction::Ceil: return Ceil;
    case ScalarFunction::Round: return Round;
    case ScalarFunction::Sqrt: return Sqrt;
    // Swapping these would change the sign of a zero.
    case ScalarFunction::Maximum: return swapped ? std::nullopt : std::optional(Maximum);
    case ScalarFunction::Minimum: return swapped ? std::nullopt : std::optional(Minimum);
    default: return std::nullopt;
  }
  // clang-format on
}

bool can_join(const Instruction& first, const Instruction& next) {
  return next.chain != nullptr && next.chain == first.chain && next.level == first.level &&
         next.span == first.span && next.is_long() &&
         (next.link || operation_of(next.function, false));
}

class Linker {
 public:
  Linker(const TileProgram& program, const std::vector<int>& last_read)
      : program_(program), last_read_(last_read) {}

  void add(int index) {
    index_ = index;
    const std::optional<ChainOperation> link = instruction().link;
    if (!link) {
      add_arithmetic();
    } else if (link == ChainOperation::Select) {
      add_select();
    } else if (link == ChainOperation::Sum) {
      hold(0);
      links_.push_back({chain_code(*link), instruction().out});
      held_ = -1;
    } else {
      add_conversion(*link);
    }
  }

  /// A block touches each operand in one burst, which the processor's own prefetching trails.
  std::vector<ChainLink> with_prefetches() const {
    std::vector<ChainLink> links;
    std::set<int> seen;
    for (const ChainLink& link : links_) {
      for (const int slot : {link.slot, link.second}) {
        const int ahead = slot >= 0 && seen.insert(slot).second ? prefetch_distance(slot) : 0;
        if (ahead == 0) continue;
        const bool is_half = program_.slots[slot].element_bytes < sizeof(float);
        links.push_back(
            {chain_code(is_half ? ChainOperation::PrefetchHalves : ChainOperation::Prefetch), slot,
             ahead});
      }
      links.push_back(link);
    }
    return links;
  }

 private:
  /// In bytes, or 0 for a slot that stays in the cache.
  int prefetch_distance(int slot) const {
    if (program_.moves.empty()) return 0;
    const auto move = std::ranges::find(program_.moves.back(), slot, &MovingSlot::slot);
    if (move == program_.moves.back().end()) return 0;
    const Index tile = program_.tiling.points() * program_.slots[slot].element_bytes;
    if (std::abs(move->bytes) < tile) return 0;
    const Index bytes =
        move->bytes == tile ? kPrefetchBytes : divide_up(kPrefetchBytes, tile) * move->bytes;
    return std::in_range<int>(bytes) ? static_cast<int>(bytes) : 0;
  }

  const Instruction& instruction() const { return program_.instructions[index_]; }
  bool is_uniform(int operand) const { return (instruction().uniform >> operand & 1U) != 0; }
  bool dies(int slot) const {
    return slot >= 0 && last_read_[slot] == index_ &&
           program_.slots[slot].kind == Slot::Kind::Register;
  }

  void apply(ChainOperation operation, int operand) {
    links_.push_back({chain_code(operation, is_uniform(operand)), instruction().in[operand]});
  }

  /// Brings an operand into the block, and spares storing it if nothing else will read it.
  void hold(int operand, bool is_read_again = false) {
    if (instruction().in[operand] != held_) return apply(ChainOperation::Load, operand);
    if (dies(held_) && !is_read_again) links_.pop_back();
  }

  void store(ChainOperation operation = ChainOperation::Store) {
    held_ = instruction().out;
    links_.push_back({chain_code(operation), held_});
  }

  void add_conversion(ChainOperation conversion) {
    if (conversion != ChainOperation::LoadFloat16 && conversion != ChainOperation::LoadBFloat16) {
      hold(0);
      return store(conversion);
    }
    const bool only_rounds = instruction().in[0] == held_ && dies(held_);
    if (only_rounds) links_.pop_back();
    links_.push_back(
        {chain_code(conversion) + (only_rounds ? kLoadToRound : 0), instruction().in[0]});
    store();
  }

  void add_select() {
    const auto [mask, a, b] = instruction().in;
    hold(0);
    links_.push_back({chain_code(ChainOperation::Select, is_uniform(1), is_uniform(2)), a, b});
    store();
  }

  void add_arithmetic() {
    const auto [a, b, unused] = instruction().in;
    const ScalarFunction function = instruction().function;
    const bool swapped = a != held_ && b == held_ && operation_of(function, true);
    ChainOperation operation = operation_of(function, swapped).value_or(ChainOperation::Load);
    if (a == b && operation == ChainOperation::Multiply) operation = ChainOperation::Square;
    hold(swapped ? 1 : 0, operation < ChainOperation::Store && a == b);
    apply(operation, swapped ? 0 : 1);
    if (a != b) join_product();
    store();
  }

  /// Turns "store t, load y, multiply by z, add t" into one link, if nothing else reads t.
  void join_product() {
    using enum ChainOperation;
    if (links_.size() < 4) return;
    const auto last = links_.end() - 4;
    const bool adds = last[3].code == chain_code(Add);
    const bool by_uniform = last[2].code == chain_code(Multiply, true);
    const bool of_uniform = last[1].code == chain_code(Load, true);
    if (last[0].code != chain_code(Store) || (last[1].code != chain_code(Load) && !of_uniform) ||
        (last[2].code != chain_code(Multiply) && !by_uniform) || (by_uniform && of_uniform) ||
        (!adds && last[3].code != chain_code(SubtractFrom)) || last[3].slot != last[0].slot ||
        last[1].slot == last[0].slot || last[2].slot == last[0].slot || !dies(last[0].slot)) {
      return;
    }
    const ChainLink joined{
        chain_code(adds ? AddProduct : SubtractProduct, by_uniform || of_uniform),
        last[of_uniform ? 1 : 2].slot, last[of_uniform ? 2 : 1].slot};
    links_.erase(last, links_.end());
    links_.push_back(joined);
  }

  const TileProgram& program_;
  const std::vector<int>& last_read_;
  int index_ = 0;
  int held_ = -1;  // The slot whose value the block has; not yet rounded, if it has a half type.
  std::vector<ChainLink> links_;
};

}  // namespace

void join_chains(TileProgram& program, const std::vector<int>& last_read) {
  const std::vector<Instruction>& old = program.instructions;
  std::vector<Instruction> joined;
  for (int first = 0, end = 0; first < std::ssize(old); first = std::max(end, first + 1)) {
    end = first;
    while (end < std::ssize(old) && can_join(old[first], old[end])) ++end;
    joined.push_back(old[first]);
    // A chain's conversions are faster than the compiler's, even alone.
    if (end - first <= (old[first].link || old[first].map == nullptr ? 0 : 1)) continue;
    Linker linker(program, last_read);
    for (int i = first; i < end; ++i) linker.add(i);
    joined.back().links = linker.with_prefetches();
  }
  program.instructions = std::move(joined);
}

}  // namespace einloom::cpu::fused
