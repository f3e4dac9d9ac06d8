#include "einloom/base/memory.h"

#include <cstdlib>

#include "einloom/base/fail.h"

namespace einloom {

Block allocate(Index bytes, std::string_view purpose) {
  void* data = std::aligned_alloc(kAlignment, round_up(bytes + 1, kAlignment));
  if (data == nullptr) fail<MemoryError>("cannot allocate {} bytes for {}.", bytes, purpose);
  return {static_cast<std::byte*>(data), std::free};
}

Index byte_count(DType dtype, std::span<const Index> shape) {
  constexpr Index kAddressSpace = Index{1} << 56;
  const Index count = element_count(shape);
  if (count > kAddressSpace / size_of(dtype)) {
    fail<MemoryError>("a {} array of shape {} is too large for any memory.", name_of(dtype),
                      to_string(shape));
  }
  return count * size_of(dtype);
}

}  // namespace einloom
