#include "einloom/lower/lower.h"

#include "einloom/lower/passes.h"

namespace einloom {

Lowered lower(const GraphData& graph, const Topology& topology, const Request& request,
              bool optimize) {
  Lowered lowered = partition(graph, topology, request);
  Program& program = lowered.program;
  if (optimize) {
    remove_dead_code(program);
    fuse_loops(program);
    remove_dead_code(program);
    forward_copies(program);
  }
  plan_arena(program, optimize);
  return lowered;
}

}  // namespace einloom
