#pragma once

#include "einloom/backend/cuda/run/device.h"
#include "einloom/program/lockstep.h"

namespace einloom::cuda {

/// Moves transfers between the GPUs of the ranks, in the order of a queue's work. A rank that has
/// failed still takes part.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual void start(const Transfer& transfer, const std::byte* sent, std::byte* received,
                     Lockstep& lockstep) = 0;
  virtual void wait(const Transfer& transfer, std::byte* received, Lockstep& lockstep) = 0;
};

// All the ranks call these together, just after a vote.

/// NCCL where it can be used, and otherwise the communicator, through the hosts' memory.
std::unique_ptr<Transport> connect(const Queue& queue, Communicator& communicator);
/// Null if ranks share a GPU, which NCCL forbids, or if one of them can't load it.
std::unique_ptr<Transport> connect_nccl(const Queue& queue, Communicator& communicator);

}  // namespace einloom::cuda
