#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "einloom/base/dtype.h"

namespace einloom {

/// NumPy's rules for which conversions may happen without being asked for.
enum class Casting : std::uint8_t { No, Equiv, Safe, SameKind, Unsafe };

/// From "no", "equiv", "safe", "same_kind" or "unsafe".
Casting parse_casting(std::string_view name);
bool can_cast(DType from, DType to, Casting casting);

/// Fixed before any planning, so that the order of a contraction cannot change them.
struct ContractionTypes {
  DType accumulator;  ///< Of every product, sum and intermediate.
  DType result;
};

/// The types of an einsum: `dtype` if given, else the promotion of the operands' and `out`'s.
/// Throws TypeError if `casting` forbids a conversion to that type, or from it to `out`.
ContractionTypes einsum_types(std::span<const DType> operands, std::optional<DType> dtype = {},
                              std::optional<DType> out = {}, Casting casting = Casting::Safe);

/// The types of a dot_general. Throws TypeError if `preferred` is of a lower kind than an operand.
ContractionTypes dot_general_types(DType lhs, DType rhs, std::optional<DType> preferred);

}  // namespace einloom
