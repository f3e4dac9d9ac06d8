#pragma once

#include <map>

#include "einloom/lower/builder.h"

namespace einloom {

/// Builds a LoopCall: it lends buffers of an outer program to the program of a loop's body.
class LoopScope {
 public:
  LoopScope(ProgramBuilder& outer, ProgramBuilder& inner) : outer_(outer), inner_(inner) {}

  enum class Use : std::uint8_t { Read, Write, Update };

  /// An outer source, for the body to read or update.
  Source lend(const Source& source, Use use);
  /// The current entry along the first axis of an outer source, which covers `box`.
  Source lend_entry(const Source& source, const Box& box, Use use);

  /// Appends the loop to the outer program. The body's arena must be planned. A `condition` is an
  /// inner source.
  void finish(std::optional<Index> trip_count, bool reverse, const Source* condition,
              bool is_collective) &&;

 private:
  int inner_buffer(int buffer, Index step, Use use);

  struct Loan {
    int buffer;
    Index step;
    Use use;
  };
  ProgramBuilder& outer_;
  ProgramBuilder& inner_;
  std::vector<Loan> loans_;  // By the body's slot, from 1 on.
  std::map<std::pair<int, Index>, int> lent_;
};

}  // namespace einloom
