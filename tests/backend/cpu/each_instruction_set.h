#pragma once

#include <gtest/gtest.h>

#include <string>

#include "einloom/backend/cpu/instruction_set.h"

namespace einloom::cpu {

/// Calls `check` once under each instruction set that this processor can run.
template <class Check>
void for_each_instruction_set(const Check& check) {
  struct RestoreBest {
    ~RestoreBest() { use_instruction_set(supported_instruction_sets().front()); }
  } restore;
  for (const std::string_view name : supported_instruction_sets()) {
    SCOPED_TRACE(std::string(name));
    use_instruction_set(name);
    check();
  }
}

}  // namespace einloom::cpu
