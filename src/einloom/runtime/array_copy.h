#pragma once

#include <optional>

#include "einloom/backend/cuda/gpu.h"
#include "einloom/base/array.h"

namespace einloom {

// With a `gpu`, the arrays lie there.

/// A new, uninitialised array, whose strides are dense. A MemoryError names the purpose.
Array new_array(DType dtype, const Extents& shape, const Extents& strides, std::string_view purpose,
                const std::optional<Gpu>& gpu = {});

/// A new C-ordered array with the elements of `array`, converted as convert_element does.
Array astype(const Array& array, DType dtype, const std::optional<Gpu>& gpu = {});

/// Overwrites `destination` with `source`, which has its shape or else rank 0. Their types and
/// strides may differ, and they may overlap.
void copy_into(const Array& destination, const Array& source, const std::optional<Gpu>& gpu = {});

/// Whether the address ranges of two arrays meet.
bool may_overlap(const Array& a, const Array& b);

/// False if the strides show that no two elements of `array` share an address.
bool may_overlap_itself(const Array& array);

}  // namespace einloom
