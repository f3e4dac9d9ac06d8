#pragma once

// The processes that a Runtime spreads its processors over.

#include <memory>

namespace einloom {

class Communicator;

/// The ranks that mpirun or srun started, or else this process alone. Under a launcher, the first
/// call initializes MPI unless the program has, and waits for the other ranks to make theirs.
std::shared_ptr<Communicator> world_communicator();

/// This process alone, even under a launcher.
std::shared_ptr<Communicator> local_communicator();

/// The ranks of an MPI communicator, given as `MPI_Comm_c2f(communicator)`. All of them make this
/// call. Einloom works on a duplicate, which lasts until MPI is finalized.
std::shared_ptr<Communicator> mpi_communicator(int fortran_handle);

/// This process's number in world_communicator().
int rank();
int rank_count();

}  // namespace einloom
