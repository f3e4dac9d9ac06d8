#pragma once

#include <functional>

#include "einloom/base/memory.h"

namespace einloom {

/// Says that arrays lie in a GPU's memory. A function that is given one only queues its work, and
/// its result must not be read on the host.
struct Gpu {
  int device = 0;
  void* stream = nullptr;  ///< A cudaStream_t.
  /// Lets products of float32 round their operands to TensorFloat-32.
  bool allows_tf32 = false;
  /// If set, results come from here instead of Einloom's pool, with an alignment of 16 or more.
  std::function<Block(Index bytes)> allocate;
};

}  // namespace einloom
