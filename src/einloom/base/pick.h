#pragma once

#include <vector>

#include "einloom/base/extents.h"

namespace einloom {

/// The entries of `numbers` at `places`, in that order. A negative place gives 0.
inline Extents pick(const Extents& numbers, const std::vector<int>& places) {
  Extents picked;
  picked.reserve(places.size());
  for (const int place : places) picked.push_back(place < 0 ? 0 : numbers[place]);
  return picked;
}

}  // namespace einloom
