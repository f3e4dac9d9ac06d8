#pragma once

#include "einloom/program/backend.h"

namespace einloom::reference {

/// Plain loops without fusion, threads or shared buffers: the oracle for every other back end.
const Backend& backend();

}  // namespace einloom::reference
