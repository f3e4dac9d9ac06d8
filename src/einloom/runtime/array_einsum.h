#pragma once

// einsum and dot_general on arrays. Operands are read in place, and calls from several threads are
// safe. Plans are cached by equation, options, types, shapes and strides.

#include <optional>
#include <string_view>
#include <vector>

#include "einloom/backend/cuda/gpu.h"
#include "einloom/base/array.h"
#include "einloom/ops/einsum/dot_rules.h"
#include "einloom/ops/einsum/einsum_path.h"
#include "einloom/ops/einsum/types.h"

namespace einloom {

enum class ResultOrder : std::uint8_t {
  C,
  Fortran,
  FortranIfAllOperandsAre,
};

struct EinsumOptions {
  /// Receives the result. It may overlap an operand, and its type takes part in the promotion.
  std::optional<Array> out;
  /// The type of the computation and the result, instead of the operands' promotion.
  std::optional<DType> dtype;
  ResultOrder order = ResultOrder::C;
  Casting casting = Casting::Safe;
  OrderOptions optimize;
  /// The most bytes that intermediates may take at once; the contraction is sliced to fit. By
  /// default 16 MiB for two operands, and half of the available memory for more.
  std::optional<Index> memory_limit;
  /// Where the operands, `out` and the result lie, if not on the host. Nothing is sliced there.
  std::optional<Gpu> gpu;
};

/// As numpy.einsum, but a label may repeat in the output, and the result is never a view.
Array einsum(std::string_view equation, const std::vector<Array>& operands,
             const EinsumOptions& options = {});

/// The plan that einsum would follow.
EinsumPath einsum_path(std::string_view equation, const std::vector<Array>& operands,
                       const EinsumOptions& options = {});

/// As StableHLO's dot_general. The result is a new C-ordered array.
Array dot_general(const Array& lhs, const Array& rhs, const DotDimensions& dimensions,
                  const DotOptions& options = {}, std::optional<Gpu> gpu = {});

}  // namespace einloom
