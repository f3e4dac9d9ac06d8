#pragma once

#include <string>

#include "einloom/base/function_ref.h"

namespace einloom::cuda {

/// The machine code for `key`, from the user's cache folder, or else from `make` and then stored
/// there. Processes may share the folder. If it can't be read or written, the code is just made.
std::string cached_code(const std::string& key, FunctionRef<std::string()> make);

}  // namespace einloom::cuda
