#pragma once

#include <chrono>
#include <vector>

namespace einloom {

struct Instruction;

/// When each instruction of a call ran.
struct Trace {
  /// The hosts of a job agree on this clock, and on no other.
  using Clock = std::chrono::system_clock;
  /// Viewers struggle beyond this, and a long loop must not fill the memory.
  static constexpr std::size_t kMostEvents = 100'000;

  struct Event {
    const Instruction* instruction;
    Clock::time_point begin;
    Clock::time_point end;
  };
  std::vector<Event> events;

  /// Ends now.
  void add(const Instruction& instruction, Clock::time_point begin) {
    if (events.size() < kMostEvents) events.push_back({&instruction, begin, Clock::now()});
  }
};

}  // namespace einloom
