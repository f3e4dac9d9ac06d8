#pragma once

// Internal: the ways into MPI. A build without MPI has absent.cpp, and no other file of this
// folder.

#include <memory>
#include <string>

namespace einloom {
class Communicator;
}

namespace einloom::mpi {

struct Launch {
  std::string evidence;  ///< The environment variable that shows it, with its value.
  bool has_several_ranks = false;
};

std::shared_ptr<Communicator> join_world(const Launch& launch);
std::shared_ptr<Communicator> adopt(int fortran_handle);

}  // namespace einloom::mpi
