#pragma once

// The arguments of a program, which other bindings take too.

#include <nanobind/nanobind.h>

#include "einloom/runtime/runtime.h"

namespace einloom::python {

Feeds to_feeds(const nanobind::kwargs& arguments);

/// From None, an update, or lists of them.
std::vector<Update> to_updates(nanobind::handle object);

}  // namespace einloom::python
