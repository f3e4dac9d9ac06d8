#pragma once

#include <chrono>
#include <exception>
#include <mutex>
#include <optional>
#include <string_view>

#include "einloom/base/chore.h"
#include "einloom/base/interrupt.h"
#include "einloom/program/communicator.h"

namespace einloom {

struct Trace;

/// Takes the ranks through one call together, so that it succeeds on all of them or throws on all.
///
/// A rank that fails or is interrupted skips the rest of its work but still takes part in the
/// transfers, so nobody waits for it in vain. At the next vote every rank throws, and the
/// communicator is as good as before. With a single rank, errors are simply thrown.
class Lockstep {
 public:
  /// How long a rank that has failed waits for the others, before it ends the job.
  enum class Patience : std::uint8_t { FiveSeconds, Unlimited };

  /// `subject` is a hash of all that the ranks must have in common, and `action` is its wording.
  Lockstep(Communicator& communicator, std::uint64_t subject, std::string_view action,
           Patience patience = Patience::FiveSeconds);

  Communicator& communicator() const { return communicator_; }
  bool has_failed() const { return failure_ != nullptr; }

  /// Does the work, unless this rank has failed.
  template <class Work>
  void attempt(const Work& work) {
    if (has_failed()) return;
    try {
      check_interrupt();
      Chore::attend();
      work();
    } catch (...) {
      record_failure();
    }
  }

  void start(const Transfer& transfer, const void* sent, void* received);
  void wait(const Transfer& transfer);

  /// Waits for all the ranks. Throws if one has failed, has exited or has another subject.
  /// Otherwise returns whether any wants to stop.
  bool vote(bool wants_to_stop = false);
  /// The last vote. What follows can't be interrupted, and must not fail.
  void commit();
  /// Throws an interrupt that came too late for the last vote.
  void finish() const;

  Trace* trace = nullptr;  ///< If set, the call records its instructions there.

 private:
  void record_failure();
  void idle();
  [[noreturn]] void throw_failure_of(int rank);

  Communicator& communicator_;
  bool is_shared_;
  std::unique_lock<Turns> turn_;
  std::int64_t subject_;
  std::string_view action_;
  Patience patience_;
  std::optional<Chore> progress_;
  std::optional<InterruptScope> committed_;

  std::exception_ptr failure_;
  std::exception_ptr late_interrupt_;
  std::string report_;  // The kind of the failure, as a digit, and its message.
  std::optional<std::chrono::steady_clock::time_point> deadline_;
};

}  // namespace einloom
