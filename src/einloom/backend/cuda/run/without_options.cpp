// In place of the optional libraries whose headers the build didn't find.

#include "einloom/backend/cuda/run/routine.h"
#include "einloom/backend/cuda/run/transport.h"

namespace einloom::cuda {

#ifndef EINLOOM_HAS_CUDNN
Launcher prepare(Device& /*device*/, const Convolution& /*convolution*/,
                 const std::vector<Place>& /*places*/) {
  throw Declined(Library::Cudnn, "this build has no cuDNN");
}
#endif

#ifndef EINLOOM_HAS_CUDNN_FRONTEND
Launcher prepare(Device& /*device*/, const LibraryAttention& /*attention*/,
                 const std::vector<Place>& /*places*/) {
  throw Declined(Library::Cudnn, "this build has no cuDNN front end");
}
#endif

#ifndef EINLOOM_HAS_NCCL
std::unique_ptr<Transport> connect_nccl(const Queue& /*queue*/, Communicator& /*communicator*/) {
  return nullptr;
}
#endif

}  // namespace einloom::cuda
