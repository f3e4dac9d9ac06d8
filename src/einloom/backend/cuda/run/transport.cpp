#include "einloom/backend/cuda/run/transport.h"

#include <map>

namespace einloom::cuda {
namespace {

class HostTransport final : public Transport {
 public:
  explicit HostTransport(Queue queue) : queue_(std::move(queue)) {}

  void start(const Transfer& transfer, const std::byte* sent, std::byte* /*received*/,
             Lockstep& lockstep) override {
    const auto room_for = [&](const std::vector<Transfer::Range>& ranges) {
      Index end = 0;
      for (const auto [offset, bytes] : ranges) end = std::max(end, offset + bytes);
      Block room;
      try {
        room = einloom::allocate(end, "a transfer between GPUs");
      } catch (const std::bad_alloc& error) {
        // The others are past their vote, and wait for a transfer that this rank can't join.
        lockstep.communicator().abort(error.what());
      }
      return room;
    };
    auto& [outgoing, incoming] = flights_[&transfer];
    incoming = room_for(transfer.receives);
    outgoing =
        transfer.pattern == Transfer::Pattern::AllGather ? incoming : room_for(transfer.sends);
    lockstep.attempt([&, &outgoing = outgoing] {
      Index done = -1;  // An all-gather sends everyone the same range.
      for (const auto [offset, bytes] : transfer.sends) {
        if (bytes > 0 && std::exchange(done, offset) != offset)
          queue_.download(outgoing.get() + offset, sent + offset, bytes);
      }
      queue_.finish();
    });
    lockstep.start(transfer, outgoing.get(), incoming.get());
  }

  void wait(const Transfer& transfer, std::byte* received, Lockstep& lockstep) override {
    lockstep.wait(transfer);
    const Block incoming = flights_.extract(&transfer).mapped().second;
    lockstep.attempt([&] {
      for (std::size_t i = 0; i < transfer.ranks.size(); ++i) {
        const auto [offset, bytes] = transfer.receives[i];
        if (transfer.ranks[i] != lockstep.communicator().rank())
          queue_.upload(received + offset, incoming.get() + offset, bytes);
      }
    });
  }

 private:
  Queue queue_;
  std::map<const Transfer*, std::pair<Block, Block>> flights_;
};

}  // namespace

std::unique_ptr<Transport> connect(const Queue& queue, Communicator& communicator) {
  if (std::unique_ptr<Transport> direct = connect_nccl(queue, communicator)) return direct;
  return std::make_unique<HostTransport>(queue);
}

}  // namespace einloom::cuda
