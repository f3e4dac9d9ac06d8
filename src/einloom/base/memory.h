#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "einloom/base/dtype.h"
#include "einloom/base/extents.h"

namespace einloom {

/// Every block starts on a cache line, which is also the widest vector.
inline constexpr Index kAlignment = 64;

using Block = std::shared_ptr<std::byte>;

/// Uninitialised memory. Throws MemoryError, naming `purpose` and the size, if there isn't enough.
/// Large blocks lie on huge pages, and when freed wait two seconds for reuse, in a cache of at most
/// an eighth of the available memory.
Block allocate(Index bytes, std::string_view purpose);

/// The size of the freed blocks that are waiting for reuse.
Index cached_bytes();

/// Gives those blocks back to the system at once.
void release_cached_memory();

/// The size of a dense array. Throws MemoryError if no address space could hold it.
Index byte_count(DType dtype, std::span<const Index> shape);

}  // namespace einloom
