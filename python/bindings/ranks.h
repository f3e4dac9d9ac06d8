#pragma once

// What the bindings of calls share: their ranks, and Ctrl-C.

#include <nanobind/nanobind.h>

#include <memory>

#include "einloom/base/interrupt.h"
#include "einloom/comm/world.h"
#include "gil.h"

namespace einloom::python {

/// From None (the world), "local", or a communicator of mpi4py.
std::shared_ptr<Communicator> to_communicator(nanobind::handle object);

/// Releases the GIL, and lets Ctrl-C stop the work that this thread does meanwhile.
class LongCall {
 public:
  LongCall();

 private:
  InterruptScope interrupts_;
  Unlocked unlocked_;
};

}  // namespace einloom::python
