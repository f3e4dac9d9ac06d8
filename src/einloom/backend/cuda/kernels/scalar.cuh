#pragma once

// The steps of scalar programs.

// clang-format off
#include "elements.cuh"
#include "einloom/prim/scalar_math.h"
#include "einloom/prim/scalar_math.cpp"
// clang-format on

namespace einloom {

template <ScalarFunction F, class Result, class T>
Result apply(T a, T b) {
  if constexpr (F == ScalarFunction::Uniform) {
    return uniform_from_bits<Result>(threefry(a, b));
  } else if constexpr (F == ScalarFunction::ErfInv) {
    return convert<Result>(erfinv(widen(a)));
  } else {
    return convert<Result>(scalar_math::evaluate<F>(widen(a), widen(b)));
  }
}

/// A function of two operands, as a reduction's merge.
template <ScalarFunction F>
struct Combine {
  template <class T>
  T operator()(T a, T b) const {
    return scalar_math::evaluate<F>(a, b);
  }
};

}  // namespace einloom
