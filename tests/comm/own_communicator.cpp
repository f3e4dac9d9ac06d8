// A program that owns MPI. Its even ranks run one graph, and its odd ranks another.

#include <mpi.h>

#include <exception>
#include <iostream>

#include "einloom/comm/world.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/reductions.h"
#include "einloom/runtime/runtime.h"

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm half{};
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);

  const einloom::Graph graph;
  const einloom::Mesh mesh(graph, "mesh");
  const einloom::Tensor sum = reduce_sum(range(mesh, {"i", 10 + rank % 2}));
  const einloom::Runtime runtime(graph,
                                 {.mesh_shape = "all:2",
                                  .layout = "i:all",
                                  .communicator = einloom::mpi_communicator(MPI_Comm_c2f(half))});
  MPI_Comm_free(&half);
  const bool is_right = runtime.run({sum})[0].item<int>() == 45 + 10 * (rank % 2);
  const bool has_talked = runtime.bytes_sent() > 0;
  MPI_Finalize();
  return is_right && has_talked ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
