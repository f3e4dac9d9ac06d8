#include "einloom/comm/mpi/communicator.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "einloom/base/fail.h"

namespace einloom::mpi {
namespace {

using namespace std::chrono_literals;

// Messages between two ranks arrive in order, and both start them in order, so one tag will do.
constexpr int kTag = 0;

// A rank spins while a partner with a core of its own would answer, and then naps, so that those
// that share its core can run. Yielding instead would cost a whole time slice on a busy host.
constexpr auto kSpinTime = 100us;
// A nap is a small part of the wait so far, so it adds little to it.
constexpr int kNapsPerWait = 32;
constexpr std::chrono::steady_clock::duration kLongestNap = 1ms;
// MPI moves a long message bit by bit, inside its calls. A test that takes this long was doing so.
constexpr auto kBusyTest = 3us;

// MPI's counts and displacements are ints. Tests lower the limit.
Index largest_count() {
  const char* text = std::getenv("EINLOOM_MPI_MAX_BYTES");
  if (text == nullptr) return INT_MAX;
  const Index bytes = std::strtoll(text, nullptr, 10);
  if (bytes < 1 || bytes > INT_MAX) fail("EINLOOM_MPI_MAX_BYTES must be from 1 to {}", INT_MAX);
  return bytes;
}

bool are_complete(std::vector<MPI_Request>& requests) {
  int done = 0;
  EINLOOM_MPI(MPI_Testall, static_cast<int>(requests.size()), requests.data(), &done,
              MPI_STATUSES_IGNORE);
  if (done != 0) requests.clear();
  return done != 0;
}

void complete(std::vector<MPI_Request>& requests, Communicator::Idle idle) {
  using Clock = std::chrono::steady_clock;
  bool napped = false;
  for (auto before = Clock::now(), last_busy = before; !are_complete(requests);
       before = Clock::now()) {
    const auto after = Clock::now();
    // Any test is slower just after a nap, when the caches are cold.
    if (after - before > (napped ? 3 : 1) * kBusyTest) last_busy = after;
    idle();
    napped = after - last_busy > kSpinTime;
    if (!napped) continue;
    std::this_thread::sleep_for(std::min((after - last_busy) / kNapsPerWait, kLongestNap));
  }
}

void split_ranges(const std::vector<Transfer::Range>& ranges, std::vector<int>& counts,
                  std::vector<int>& offsets) {
  for (const auto [offset, bytes] : ranges) {
    counts.push_back(static_cast<int>(bytes));
    offsets.push_back(static_cast<int>(offset));
  }
}

MPI_Comm duplicate(MPI_Comm parent) {
  MPI_Comm copy{};
  EINLOOM_MPI(MPI_Comm_dup, parent, &copy);
  EINLOOM_MPI(MPI_Comm_set_errhandler, copy, MPI_ERRORS_RETURN);
  return copy;
}

}  // namespace

MpiCommunicator::MpiCommunicator(MPI_Comm parent)
    : process_(getpid()), largest_count_(largest_count()) {
  data_ = duplicate(parent);
  control_ = duplicate(parent);
  EINLOOM_MPI(MPI_Comm_rank, data_, &rank_);
  EINLOOM_MPI(MPI_Comm_size, data_, &size_);
}

bool MpiCommunicator::is_native(const Transfer& transfer) const {
  return transfer.pattern != Transfer::Pattern::PointToPoint && transfer.bound <= largest_count_;
}

void MpiCommunicator::prepare(const Transfer& transfer) {
  if (!is_native(transfer) || groups_.contains(transfer.ranks)) return;
  MPI_Group all{};
  MPI_Group some{};
  EINLOOM_MPI(MPI_Comm_group, control_, &all);
  EINLOOM_MPI(MPI_Group_incl, all, static_cast<int>(transfer.ranks.size()), transfer.ranks.data(),
              &some);
  EINLOOM_MPI(MPI_Comm_create_group, data_, some, kTag + 1, &groups_[transfer.ranks]);
  EINLOOM_MPI(MPI_Comm_set_errhandler, groups_[transfer.ranks], MPI_ERRORS_RETURN);
  EINLOOM_MPI(MPI_Group_free, &some);
  EINLOOM_MPI(MPI_Group_free, &all);
}

void MpiCommunicator::start(const Transfer& transfer, const std::byte* sent, std::byte* received) {
  count_as_sent(transfer);
  auto& [requests, send_counts, send_offsets, receive_counts, receive_offsets] =
      flights_[&transfer];
  if (!is_native(transfer)) return start_messages(transfer, sent, received, requests);

  MPI_Comm group = groups_.at(transfer.ranks);
  split_ranges(transfer.receives, receive_counts, receive_offsets);
  if (transfer.pattern == Transfer::Pattern::AllGather) {
    EINLOOM_MPI(MPI_Iallgatherv, MPI_IN_PLACE, 0, MPI_BYTE, received, receive_counts.data(),
                receive_offsets.data(), MPI_BYTE, group, &requests.emplace_back());
  } else {
    split_ranges(transfer.sends, send_counts, send_offsets);
    EINLOOM_MPI(MPI_Ialltoallv, sent, send_counts.data(), send_offsets.data(), MPI_BYTE, received,
                receive_counts.data(), receive_offsets.data(), MPI_BYTE, group,
                &requests.emplace_back());
  }
}

void MpiCommunicator::start_messages(const Transfer& transfer, const std::byte* sent,
                                     std::byte* received,
                                     std::vector<MPI_Request>& requests) const {
  const auto post = [&](auto function, auto* buffer, const std::vector<Transfer::Range>& ranges) {
    for (std::size_t i = 0; i < ranges.size(); ++i) {
      if (transfer.ranks[i] == rank_) continue;
      for (Index done = 0; done < ranges[i].bytes; done += largest_count_) {
        const auto count = static_cast<int>(std::min(largest_count_, ranges[i].bytes - done));
        check(function(buffer + ranges[i].offset + done, count, MPI_BYTE, transfer.ranks[i], kTag,
                       data_, &requests.emplace_back()),
              "starting a message");
      }
    }
  };
  post(EINLOOM_MPI_SYMBOL(MPI_Irecv), received, transfer.receives);
  post(EINLOOM_MPI_SYMBOL(MPI_Isend), sent, transfer.sends);
}

void MpiCommunicator::wait(const Transfer& transfer, Idle idle) {
  complete(flights_.at(&transfer).requests, idle);
  flights_.erase(&transfer);
}

void MpiCommunicator::wait_for_all(Idle idle) {
  while (!flights_.empty()) wait(*flights_.begin()->first, idle);
}

// Testing one request that isn't complete moves all of them along.
void MpiCommunicator::progress() {
  for (auto& [transfer, flight] : flights_) {
    if (!flight.requests.empty() && !are_complete(flight.requests)) return;
  }
}

void MpiCommunicator::expect_usable() const {
  if (has_departed_) fail<std::runtime_error>("cannot reach the other ranks: MPI is finalized");
  if (getpid() != process_) {
    fail<std::runtime_error>("a forked child of rank {} cannot reach the other ranks", rank_);
  }
}

void MpiCommunicator::start_vote(const Ballot& own) {
  ballot_ = own;
  EINLOOM_MPI(MPI_Iallreduce, MPI_IN_PLACE, &ballot_, sizeof(Ballot) / sizeof(std::int64_t),
              MPI_INT64_T, MPI_MAX, control_, &vote_.emplace_back());
}

Communicator::Ballot MpiCommunicator::vote(const Ballot& own, Idle idle) {
  expect_usable();
  start_vote(own);
  complete(vote_, idle);
  return ballot_;
}

bool MpiCommunicator::poll_departure() {
  if (has_departed_) return true;
  if (vote_.empty()) start_vote({.departure = rank_ + 1, .presence = 0});
  has_departed_ = are_complete(vote_) && ballot_.presence == 0;
  return has_departed_;
}

std::string MpiCommunicator::broadcast(std::string text, int root) {
  int length = static_cast<int>(text.size());
  EINLOOM_MPI(MPI_Bcast, &length, 1, MPI_INT, root, control_);
  text.resize(length);
  EINLOOM_MPI(MPI_Bcast, text.data(), length, MPI_BYTE, root, control_);
  return text;
}

// One message each, since together the texts may pass the limit on displacements.
std::vector<std::string> MpiCommunicator::gather(const std::string& text) {
  int length = static_cast<int>(text.size());
  std::vector<int> lengths(size_);
  EINLOOM_MPI(MPI_Gather, &length, 1, MPI_INT, lengths.data(), 1, MPI_INT, 0, control_);
  if (rank_ != 0) {
    EINLOOM_MPI(MPI_Send, text.data(), length, MPI_BYTE, 0, kTag, control_);
    return {};
  }
  std::vector<std::string> texts{text};
  for (int rank = 1; rank < size_; ++rank) {
    EINLOOM_MPI(MPI_Recv, texts.emplace_back(lengths[rank], '\0').data(), lengths[rank], MPI_BYTE,
                rank, kTag, control_, MPI_STATUS_IGNORE);
  }
  return texts;
}

void MpiCommunicator::abort(const std::string& reason) {
  std::fprintf(stderr, "einloom: rank %d is ending the job: %s\n", rank_, reason.c_str());
  std::fflush(nullptr);
  EINLOOM_MPI(MPI_Abort, MPI_COMM_WORLD, 1);
  std::_Exit(1);
}

}  // namespace einloom::mpi
