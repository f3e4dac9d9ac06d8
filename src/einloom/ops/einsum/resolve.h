#pragma once

#include "einloom/ops/einsum/equation.h"
#include "einloom/ops/einsum/network.h"
#include "einloom/ops/einsum/partial_shape.h"

namespace einloom {

/// In place of a label: an axis of size 1 whose label is larger or smaller elsewhere.
inline constexpr int kBroadcastAxis = -1;

/// A network, and the way from the operands' axes to it and from it to the result's axes.
struct ResolvedEinsum {
  Network network;
  /// The label of each axis of each operand, or kBroadcastAxis. A repeated label reads a diagonal.
  std::vector<Labels> operand_axes;
  /// The label of each axis of the result. A repeated label writes a diagonal, with zeros off it.
  Labels output_axes;
  /// By label: its code point in the equation, or kEllipsis for an axis under the ellipsis.
  Subscripts names;

  Extents output_shape() const;
};

/// Matches an equation with its operands' shapes. Throws ValueError if they disagree.
ResolvedEinsum resolve_einsum(const Equation& equation, std::span<const Extents> shapes);

/// The shape of an einsum's result, as far as it can be known. An operand's shape is empty if not
/// even its rank is known, and so is the result's.
std::optional<PartialShape> einsum_shape(std::string_view equation,
                                         std::span<const std::optional<PartialShape>> shapes);

}  // namespace einloom
