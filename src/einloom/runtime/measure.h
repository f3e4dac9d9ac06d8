#pragma once

#include "einloom/search/machine.h"

namespace einloom {

/// Times a few programs, in about a second. Under MPI all ranks call it, each counts as one
/// processor, and the link between them is timed too; otherwise the link keeps its defaults.
Machine measure_machine();

}  // namespace einloom
