#pragma once

#include "einloom/program/program.h"

namespace einloom {

/// Runs the passes below in their order; only the last if `optimize` is false.
void finish_program(Program& program, bool optimize);

/// Drops the instructions, outputs and steps whose values reach no block but the arena.
void remove_dead_code(Program& program);

/// Merges each loop with the loops that feed it element by element.
void fuse_loops(Program& program);

/// Removes copies of whole temporaries, whose producers then write straight to the destination:
/// an output, a variable, or their part of a concatenation or an all-gather.
void forward_copies(Program& program);

/// Moves the commit past the loops that write no variable, so that it doesn't part them from the
/// loops before.
void delay_commit(Program& program);

/// Makes one instruction of nearby ones that do the same to adjacent parts of the same buffers, as
/// the processors of one process do to a feed and an output.
void merge_neighbours(Program& program);

/// Gives each temporary an offset in the arena. With `reuse`, dead buffers make room for new ones.
void plan_arena(Program& program, bool reuse);

/// Whether `instruction` may write `output` over the elements of `buffer` while it reads them.
/// `written` is that output as an access to `buffer`.
bool works_in_place(const Program& program, const Instruction& instruction, int output, int buffer,
                    const StridedAccess& written);

}  // namespace einloom
