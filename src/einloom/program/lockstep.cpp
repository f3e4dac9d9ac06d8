#include "einloom/program/lockstep.h"

#include <utility>

#include "einloom/base/fail.h"

namespace einloom {
namespace {

// Long enough for the others to finish a step, and short enough that a failed job ends promptly.
constexpr std::chrono::seconds kPatience{5};

enum class Kind : char { Interrupt = '0', Value, Type, System, Memory, Other };

std::string report(Kind kind, const char* message) {
  return static_cast<char>(kind) + std::string(message);
}

std::string report_current_exception() {
  try {
    throw;
  } catch (const ValueError& error) {
    return report(Kind::Value, error.what());
  } catch (const TypeError& error) {
    return report(Kind::Type, error.what());
  } catch (const OSError& error) {
    return report(Kind::System, error.what());
  } catch (const std::bad_alloc& error) {
    return report(Kind::Memory, error.what());
  } catch (const std::exception& error) {
    return report(Kind::Other, error.what());
  } catch (...) {
    return report(Kind::Other, "an exception of unknown type");
  }
}

}  // namespace

Lockstep::Lockstep(Communicator& communicator, std::uint64_t subject, std::string_view action,
                   Patience patience)
    : communicator_(communicator),
      is_shared_(communicator.size() > 1),
      subject_(static_cast<std::int64_t>(subject)),
      action_(action),
      patience_(patience) {
  if (!is_shared_) return;
  turn_ = std::unique_lock(communicator.turns);
  progress_.emplace([&communicator] { communicator.progress(); });
}

void Lockstep::record_failure() {
  if (!is_shared_) throw;
  const InterruptScope* scope = InterruptScope::current();
  const bool is_interrupt = scope != nullptr && scope->has_fired();
  failure_ = std::current_exception();
  report_ =
      is_interrupt ? report(Kind::Interrupt, "it was interrupted") : report_current_exception();
  if (committed_) communicator_.abort(report_.substr(1));
  if (is_interrupt || patience_ == Patience::FiveSeconds) {
    deadline_ = std::chrono::steady_clock::now() + kPatience;
  }
}

void Lockstep::idle() {
  if (deadline_ && std::chrono::steady_clock::now() > *deadline_) {
    communicator_.abort(report_.substr(1) + "\nThe other ranks did not stop in time.");
  }
  try {
    if (!has_failed()) check_interrupt();
  } catch (...) {
    record_failure();
  }
}

void Lockstep::start(const Transfer& transfer, const void* sent, void* received) {
  communicator_.start(transfer, static_cast<const std::byte*>(sent),
                      static_cast<std::byte*>(received));
}

void Lockstep::wait(const Transfer& transfer) {
  communicator_.wait(transfer, [&] { idle(); });
}

bool Lockstep::vote(bool wants_to_stop) {
  if (!is_shared_) return wants_to_stop;
  const int rank = communicator_.rank();
  const int size = communicator_.size();
  const auto while_waiting = [&] { idle(); };
  const Communicator::Ballot all = communicator_.vote({.subject = subject_,
                                                       .inverted_subject = ~subject_,
                                                       .failure = has_failed() ? size - rank : 0,
                                                       .stop = wants_to_stop ? 1 : 0},
                                                      while_waiting);
  if (all.departure != 0) {
    if (has_failed()) std::rethrow_exception(failure_);
    fail<std::runtime_error>("rank {} cannot {}, because rank {} has exited", rank, action_,
                             all.departure - 1);
  }
  if (all.failure != 0) {
    communicator_.wait_for_all(while_waiting);
    throw_failure_of(size - static_cast<int>(all.failure));
  }
  if (all.subject != ~all.inverted_subject) {
    fail(
        "the ranks have diverged: rank {} is about to {}, but another rank is not.\n"
        "Every rank must build the same graph, with the same constants, give its Runtime the same "
        "options, and make the same calls in the same order.",
        rank, action_);
  }
  return all.stop != 0;
}

void Lockstep::throw_failure_of(int rank) {
  const std::string report = communicator_.broadcast(report_, rank);
  if (has_failed()) std::rethrow_exception(failure_);
  const std::string message = fmt::format("rank {} failed: {}", rank, report.substr(1));
  switch (static_cast<Kind>(report[0])) {
    case Kind::Interrupt:
      throw Interrupted(message);
    case Kind::Value:
      throw ValueError(message);
    case Kind::Type:
      throw TypeError(message);
    case Kind::System:
      throw OSError(message);
    case Kind::Memory:
      throw MemoryError(message);
    default:
      throw std::runtime_error(message);
  }
}

void Lockstep::commit() {
  vote();
  late_interrupt_ = std::exchange(failure_, nullptr);
  deadline_.reset();
  committed_.emplace(nullptr);
}

void Lockstep::finish() const {
  if (late_interrupt_) std::rethrow_exception(late_interrupt_);
}

}  // namespace einloom
