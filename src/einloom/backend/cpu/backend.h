#pragma once

#include "einloom/program/backend.h"

namespace einloom::cpu {

const Backend& backend();

}  // namespace einloom::cpu
