#include "einloom/lower/passes.h"

namespace einloom {

void finish_program(Program& program, bool optimize) {
  if (optimize) {
    remove_dead_code(program);
    fuse_loops(program);
    remove_dead_code(program);
    forward_copies(program);
  }
  plan_arena(program, optimize);
}

}  // namespace einloom
