#pragma once

#include <cstdint>
#include <span>

#include "einloom/base/extents.h"
#include "einloom/base/memory.h"

namespace einloom::cpu::fused {

/// Memory that later loops will need. Kernels that compute and kernels that wait for memory take
/// turns, so they overlap only if some of it is asked for before each.
struct Lookahead {
  struct Stream {
    std::uintptr_t at;  ///< A number, since it may run past the end of an array.
    Index burst_bytes;
  };

  std::span<Stream> streams;

  void burst() const {
    for (Stream& stream : streams) {
      const auto* first =
          reinterpret_cast<const char*>(stream.at);  // NOLINT(performance-no-int-to-ptr)
      for (Index byte = 0; byte < stream.burst_bytes; byte += kAlignment)
        __builtin_prefetch(first + byte);
      stream.at += stream.burst_bytes;
    }
  }
};

}  // namespace einloom::cpu::fused
