#pragma once

#include <array>
#include <functional>
#include <optional>

#include "einloom/backend/cuda/plan/recipe.h"
#include "einloom/program/contraction.h"

namespace einloom::cuda {

/// A contraction of two operands in which every summed loop moves both.
struct Product {
  Extents extents;
  Operand lhs;
  Operand rhs;
  Operand out;
  DType accumulator;
  // The loops, by the operands that they move.
  Loops batch;    ///< All three.
  Loops rows;     ///< Not rhs.
  Loops columns;  ///< Not lhs.
  Loops summed;   ///< Not out.

  double count(const Loops& loops) const { return static_cast<double>(count_of(extents, loops)); }
  double points() const { return count(batch) * count(rows) * count(columns) * count(summed); }
  /// Elements that are met twice, as in a window, count twice.
  double bytes(const Operand& operand) const {
    return count(moving_loops(extents, operand.strides)) * size_of(operand.dtype);
  }
};

/// One way to compute a product.
struct Method {
  double seconds;
  std::function<void(Recipe&)> plan;
};

// Methods are compared by their times on an H100, whose proportions most GPUs share.
inline constexpr double kLaunchSeconds = 2.5e-6;
inline constexpr double kMemoryBytesPerSecond = 2.6e12;

/// cuBLASLt, on the strides where they allow and otherwise through permuted copies.
std::optional<Method> by_gemm(const Product& product, const Target& target);
/// cuDNN, if one operand is read through a sliding window.
std::optional<Method> by_convolution(const Product& product, const Target& target);
/// A generated kernel that takes any strides and types, and so copies nothing.
Method by_tiles(const Product& product, const Target& target);

/// `rhs` is ignored if the contraction has none.
void plan_contraction(Recipe& recipe, const Contraction& contraction, Place lhs, Place rhs,
                      Place out);
void plan_product(Recipe& recipe, const Extents& extents, const Operand& lhs, const Operand& rhs,
                  const Operand& out, DType accumulator);

}  // namespace einloom::cuda
