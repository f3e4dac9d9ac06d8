#pragma once

// How mpirun (Open MPI's or MPICH's) or Slurm's srun has shared out this host. They tell it through
// the environment, so MPI needn't be loaded. An mpirun inside a Slurm job overrules srun.

namespace einloom {

/// How many processes of the job are on this host. Without a launcher, 1.
int ranks_on_this_host();

/// This process's number among those, from 0.
int place_on_host();

}  // namespace einloom
