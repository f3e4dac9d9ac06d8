#pragma once

// Internal: public headers don't include this, because it brings in fmt.

#include <fmt/core.h>

#include "einloom/base/error.h"

namespace einloom {

/// Throws `Error` with a formatted message.
template <class Error = ValueError, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace einloom
