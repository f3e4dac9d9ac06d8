#include "einloom/comm/crew.h"

#include <algorithm>
#include <barrier>
#include <condition_variable>
#include <map>

namespace einloom {
namespace {

struct Meeting {
  explicit Meeting(int size) : barrier(size), ballots(size), texts(size) {}

  std::barrier<> barrier;
  std::vector<Communicator::Ballot> ballots;
  std::vector<std::string> texts;

  using Address = std::tuple<int, int, Index>;  // From, to, and the number among those.
  std::mutex mutex;
  std::condition_variable arrival;
  std::map<Address, std::vector<std::byte>> messages;
};

class CrewCommunicator final : public Communicator {
 public:
  CrewCommunicator(std::shared_ptr<Meeting> meeting, int rank)
      : meeting_(std::move(meeting)),
        rank_(rank),
        sent_(meeting_->texts.size()),
        expected_(sent_) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(meeting_->texts.size()); }

  bool is_one_process() const override { return true; }

  void prepare(const Transfer& /*transfer*/) override {}

  void start(const Transfer& transfer, const std::byte* sent, std::byte* received) override {
    count_as_sent(transfer);
    std::vector<Awaited>& awaited = flights_[&transfer];
    const std::scoped_lock lock(meeting_->mutex);
    for (std::size_t i = 0; i < transfer.ranks.size(); ++i) {
      const int peer = transfer.ranks[i];
      if (peer == rank_) continue;
      if (const auto [offset, bytes] = transfer.sends[i]; bytes > 0) {
        meeting_->messages[{rank_, peer, sent_[peer]++}].assign(sent + offset,
                                                                sent + offset + bytes);
      }
      if (const auto [offset, bytes] = transfer.receives[i]; bytes > 0) {
        awaited.push_back({{peer, rank_, expected_[peer]++}, received + offset});
      }
    }
    meeting_->arrival.notify_all();
  }

  void wait(const Transfer& transfer, Idle /*idle*/) override {
    std::unique_lock lock(meeting_->mutex);
    for (const Awaited& awaited : flights_.at(&transfer)) {
      meeting_->arrival.wait(lock, [&] { return meeting_->messages.contains(awaited.address); });
      std::ranges::copy(meeting_->messages.extract(awaited.address).mapped(), awaited.destination);
    }
    flights_.erase(&transfer);
  }

  void wait_for_all(Idle idle) override {
    while (!flights_.empty()) wait(*flights_.begin()->first, idle);
  }
  void progress() override {}

  Ballot vote(const Ballot& own, Idle /*idle*/) override {
    Ballot all = own;
    for (const Ballot& other : share(meeting_->ballots, own)) {
      for (const auto field :
           {&Ballot::subject, &Ballot::inverted_subject, &Ballot::failure, &Ballot::stop}) {
        all.*field = std::max(all.*field, other.*field);
      }
    }
    return all;
  }
  std::string broadcast(std::string text, int root) override {
    return share(meeting_->texts, text)[root];
  }
  std::vector<std::string> gather(const std::string& text) override {
    std::vector<std::string> texts = share(meeting_->texts, text);
    if (rank_ != 0) texts.clear();
    return texts;
  }

  // Only a failure after the last vote comes here, when nobody waits any longer.
  [[noreturn]] void abort(const std::string& reason) override { throw std::runtime_error(reason); }

 private:
  struct Awaited {
    Meeting::Address address;
    std::byte* destination;
  };

  template <class T>
  std::vector<T> share(std::vector<T>& places, const T& own) {
    places[rank_] = own;
    meeting_->barrier.arrive_and_wait();
    std::vector<T> all = places;
    meeting_->barrier.arrive_and_wait();
    return all;
  }

  std::shared_ptr<Meeting> meeting_;
  int rank_;
  Extents sent_;  // By peer: the messages so far.
  Extents expected_;
  std::map<const Transfer*, std::vector<Awaited>> flights_;
};

}  // namespace

std::vector<std::shared_ptr<Communicator>> crew_communicators(int size) {
  const auto meeting = std::make_shared<Meeting>(size);
  std::vector<std::shared_ptr<Communicator>> members;
  members.reserve(size);
  for (int rank = 0; rank < size; ++rank)
    members.push_back(std::make_shared<CrewCommunicator>(meeting, rank));
  return members;
}

}  // namespace einloom
