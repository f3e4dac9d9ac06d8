#pragma once

#include "einloom/program/host_backend.h"

namespace einloom::cpu {

const HostBackend& backend();

}  // namespace einloom::cpu
