#include <nccl.h>

#include <cstring>
#include <map>
#include <set>

#include "einloom/backend/cuda/run/transport.h"

#define EINLOOM_NCCL(function, ...) \
  check_nccl(EINLOOM_CUDA_SYMBOL(Nccl, function)(__VA_ARGS__), #function)

namespace einloom::cuda {
namespace {

void check_nccl(ncclResult_t result, const char* function) {
  if (result == ncclSuccess) return;
  fail<std::runtime_error>("{} failed: {}", function,
                           EINLOOM_CUDA_SYMBOL(Nccl, ncclGetErrorString)(result));
}

// Transfers have a stream of their own, so that kernels run between a start and its wait.
class NcclTransport final : public Transport {
 public:
  NcclTransport(const Queue& queue, const ncclUniqueId& id, const Communicator& ranks)
      : work_(queue), transfers_(queue.device()) {
    ncclComm_t comm{};
    EINLOOM_NCCL(ncclCommInitRank, &comm, ranks.size(), id, ranks.rank());
    // Destroying it would wait for the other ranks, which drop their runtimes when they like.
    comm_ = queue.device().own(comm, EINLOOM_CUDA_SYMBOL(Nccl, ncclCommAbort));
  }

  void start(const Transfer& transfer, const std::byte* sent, std::byte* received,
             Lockstep& lockstep) override {
    follow(transfers_, mark(work_));
    EINLOOM_NCCL(ncclGroupStart);
    for (std::size_t i = 0; i < transfer.ranks.size(); ++i) {
      const int peer = transfer.ranks[i];
      const Transfer::Range out = transfer.sends[i];
      const Transfer::Range in = transfer.receives[i];
      if (peer == lockstep.communicator().rank() &&
          transfer.pattern == Transfer::Pattern::AllGather)
        continue;
      if (out.bytes > 0)
        EINLOOM_NCCL(ncclSend, sent + out.offset, out.bytes, ncclChar, peer, comm_.get(),
                     transfers_.stream());
      if (in.bytes > 0)
        EINLOOM_NCCL(ncclRecv, received + in.offset, in.bytes, ncclChar, peer, comm_.get(),
                     transfers_.stream());
    }
    EINLOOM_NCCL(ncclGroupEnd);
    lockstep.communicator().count_as_sent(transfer);
    ends_[&transfer] = mark(transfers_);
  }

  void wait(const Transfer& transfer, std::byte* /*received*/, Lockstep& /*lockstep*/) override {
    follow(work_, ends_.extract(&transfer).mapped());
  }

 private:
  using Event = std::shared_ptr<CUevent_st>;

  static Event mark(const Queue& queue) {
    CUevent event{};
    EINLOOM_DRIVER(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    Event owner = queue.device().own(event, EINLOOM_CUDA_SYMBOL(Driver, cuEventDestroy));
    EINLOOM_DRIVER(cuEventRecord, event, queue.stream());
    return owner;
  }
  static void follow(const Queue& queue, const Event& event) {
    EINLOOM_DRIVER(cuStreamWaitEvent, queue.stream(), event.get(), 0);
  }

  Queue work_;
  Queue transfers_;
  std::shared_ptr<ncclComm> comm_;
  std::map<const Transfer*, Event> ends_;
};

}  // namespace

std::unique_ptr<Transport> connect_nccl(const Queue& queue, Communicator& communicator) {
  const std::vector<std::string> gpus =
      communicator.gather(find_library(Library::Nccl) == nullptr ? "" : queue.device().identity());
  const std::set<std::string> distinct(gpus.begin(), gpus.end());
  ncclUniqueId id{};
  std::string text;
  if (communicator.rank() == 0 && distinct.size() == gpus.size() && !distinct.contains("") &&
      EINLOOM_CUDA_SYMBOL(Nccl, ncclGetUniqueId)(&id) == ncclSuccess) {
    text.assign(id.internal, sizeof id.internal);
  }
  text = communicator.broadcast(text, 0);
  if (text.empty()) return nullptr;
  std::memcpy(id.internal, text.data(), sizeof id.internal);
  return std::make_unique<NcclTransport>(queue, id, communicator);
}

}  // namespace einloom::cuda
