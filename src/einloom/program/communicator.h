#pragma once

// How processes talk. A communicator only moves bytes: sums are instructions like any other, so
// every process adds the same terms in the same order, in any type.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "einloom/base/extents.h"
#include "einloom/base/function_ref.h"
#include "einloom/base/turns.h"

namespace einloom {

/// One rank's side of an exchange between a buffer that it sends from and one that it receives in.
/// Ranks start the transfers that they share in the same order.
struct Transfer {
  enum class Pattern : std::uint8_t {
    AllGather,     ///< Within one buffer: each rank's range of `receives` goes to all the others.
    AllToAll,      ///< All of `ranks` take part, even those with nothing to say.
    PointToPoint,  ///< `ranks` lists just this rank's partners.
  };
  struct Range {
    Index offset = 0;
    Index bytes = 0;
  };

  Pattern pattern;
  std::vector<int> ranks;
  std::vector<Range> sends;     ///< One for each of `ranks`.
  std::vector<Range> receives;  ///< Likewise.
  Index bound = 0;              ///< No rank's buffers are longer. It is the same number on all.
};

class Communicator {
 public:
  /// What a rank does now and then while it waits. It must not throw.
  using Idle = FunctionRef<void()>;

  /// A vote yields the largest of each number over the ranks.
  struct Ballot {
    std::int64_t subject = 0;
    std::int64_t inverted_subject = -1;  ///< Gives the smallest subject.
    std::int64_t failure = 0;            ///< From a rank that has failed: size() - rank().
    std::int64_t departure = 0;          ///< From a rank that is exiting: rank() + 1.
    std::int64_t presence = 1;           ///< Zero from a rank that is exiting.
    std::int64_t stop = 0;               ///< From a rank whose loop is over: 1.
  };

  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Whether the ranks are threads, which know what the others know without asking.
  virtual bool is_one_process() const { return false; }

  /// All the ranks of a transfer call this, in the same order, before they first start it.
  virtual void prepare(const Transfer& transfer) = 0;
  virtual void start(const Transfer& transfer, const std::byte* sent, std::byte* received) = 0;
  virtual void wait(const Transfer& transfer, Idle idle) = 0;
  virtual void wait_for_all(Idle idle) = 0;
  /// Moves the started transfers along, without waiting.
  virtual void progress() = 0;
  /// What this rank's transfers have sent to other ranks so far.
  Index bytes_sent() const { return bytes_sent_; }
  /// `start` does this, and so must whoever moves a transfer by other means.
  void count_as_sent(const Transfer& transfer) {
    for (const Transfer::Range& range : transfer.sends) bytes_sent_ += range.bytes;
  }

  virtual Ballot vote(const Ballot& own, Idle idle) = 0;
  /// These two can't be interrupted, so they belong just after a vote.
  virtual std::string broadcast(std::string text, int root) = 0;
  /// Every rank's text on rank 0, and nothing on the others.
  virtual std::vector<std::string> gather(const std::string& text) = 0;

  /// Prints the reason, and ends every rank's process.
  [[noreturn]] virtual void abort(const std::string& reason) = 0;

  /// Held for the whole of a call, so that threads don't mix their messages.
  Turns turns;

 private:
  std::atomic<Index> bytes_sent_ = 0;
};

}  // namespace einloom
