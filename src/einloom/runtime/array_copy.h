#pragma once

#include "einloom/base/array.h"

namespace einloom {

/// A new C-ordered array with the elements of `array`, converted as convert_element does.
Array astype(const Array& array, DType dtype);

/// Overwrites `destination` with `source`, which has its shape or else rank 0. Their types and
/// strides may differ, and they may overlap.
void copy_into(const Array& destination, const Array& source);

/// Whether the address ranges of two arrays meet.
bool may_overlap(const Array& a, const Array& b);

/// False if the strides show that no two elements of `array` share an address.
bool may_overlap_itself(const Array& array);

}  // namespace einloom
