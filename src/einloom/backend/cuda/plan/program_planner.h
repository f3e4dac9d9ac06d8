#pragma once

#include <map>

#include "einloom/backend/cuda/plan/kernel_calls.h"

namespace einloom::cuda {

/// The bytes from `place` on that an instruction may touch.
struct Region {
  Place place;
  Index bytes;
  bool is_written;
};

/// Plans the loops and kernel calls of one program. The program must outlive it.
class ProgramPlanner {
 public:
  /// `alignments` has that of each slot's address.
  ProgramPlanner(const Program& program, Extents alignments, const Target& target);

  /// The size of Place::kSaved.
  Index saved_bytes() const { return saved_bytes_; }
  Operand operand(const Instruction& instruction, const Access& access) const;
  /// Those of its inputs, then of its outputs, then of what it saves or finds saved.
  std::vector<Region> regions(const Instruction& instruction) const;
  /// Those of the slots of a loop's body.
  Extents body_alignments(const Instruction& instruction) const;
  /// For a loop or a kernel call, other than a callback.
  void plan(Recipe& recipe, const Instruction& instruction) const;

 private:
  PlacedCall placed_call(const Instruction& instruction) const;
  void pair_attention(const Target& target);
  bool is_causal(const Instruction& attention) const;
  std::optional<Index> first_position(const Instruction& reader, int input, int loop) const;

  const Program& program_;
  Extents alignments_;
  std::map<int, const Instruction*> writers_;  // By buffer; null if there are several.
  std::map<const Instruction*, Region> saved_;
  Index saved_bytes_ = 0;
};

}  // namespace einloom::cuda
