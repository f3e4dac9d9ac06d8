#pragma once

#include <array>

#include "einloom/base/dtype.h"
#include "einloom/ops/einsum/resolve.h"

namespace einloom {

/// Which axes dot_general pairs. The result has the batch axes in the order listed, then the other
/// axes of lhs, then those of rhs.
struct DotDimensions {
  std::vector<int> lhs_contracting;
  std::vector<int> rhs_contracting;
  std::vector<int> lhs_batch;
  std::vector<int> rhs_batch;
};

/// The least precision that a caller accepts. High lets a GPU use TensorFloat-32 for float32.
/// Everything else is computed as Highest.
enum class Precision : std::uint8_t { Default, High, Highest };

/// From "default", "high" or "highest", in either case.
Precision parse_precision(std::string_view name);

struct DotOptions {
  std::array<Precision, 2> precision{};
  /// The result's type. Sums are kept in at least this type.
  std::optional<DType> preferred_element_type;
};

/// dot_general as an einsum without broadcasts or diagonals. Throws ValueError for a mismatch.
ResolvedEinsum resolve_dot_general(const Extents& lhs, const Extents& rhs,
                                   const DotDimensions& dimensions);

/// The shape of the result, as far as it can be known.
PartialShape dot_general_shape(const PartialShape& lhs, const PartialShape& rhs,
                               const DotDimensions& dimensions);

}  // namespace einloom
