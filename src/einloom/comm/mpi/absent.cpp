#include "einloom/base/fail.h"
#include "einloom/comm/mpi/entry.h"

namespace einloom::mpi {

std::shared_ptr<Communicator> join_world(const Launch& launch) {
  fail<std::runtime_error>(
      "an MPI launcher started this process ({}), but Einloom was built without MPI.\n"
      "Install Open MPI or MPICH and build it again, or set EINLOOM_MPI=0 to run lone copies.",
      launch.evidence);
}

std::shared_ptr<Communicator> adopt(int /*fortran_handle*/) {
  fail<std::runtime_error>("cannot use an MPI communicator: Einloom was built without MPI");
}

}  // namespace einloom::mpi
