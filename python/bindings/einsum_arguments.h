#pragma once

// NumPy's and JAX's many spellings of einsum's and dot_general's arguments.

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

#include "einloom/ir/tensor.h"
#include "einloom/runtime/array_einsum.h"
#include "operands.h"

// Pieces of signatures.
#define EINLOOM_PY_DOT_DIMENSIONS \
  "collections.abc.Sequence[collections.abc.Sequence[collections.abc.Sequence[int]]]"
#define EINLOOM_PY_DOT_ARGUMENTS                                            \
  "dimension_numbers: " EINLOOM_PY_DOT_DIMENSIONS                           \
  ", precision: str | collections.abc.Sequence[str | None] | None = None, " \
  "preferred_element_type: numpy.typing.DTypeLike | None = None"

namespace einloom::python {

/// Whether the first operand of an einsum call, in either form, is a graph tensor.
bool has_tensor_operands(const nanobind::args& arguments);

/// An equation and its operands, from either `equation, a, b` or `a, labels, b, labels[, labels]`.
class EinsumCall {
 public:
  explicit EinsumCall(const nanobind::args& arguments);

  std::string_view equation() const { return spelled_.empty() ? given_ : spelled_; }
  std::vector<Array> arrays(Operands& reader) const;
  std::vector<Tensor> tensors() const;
  /// Arrays without elements that have the tensors' types and shapes: enough for planning.
  std::vector<Array> tensor_layouts() const;

 private:
  nanobind::handle operand(std::size_t i) const { return arguments_[first_ + i * step_]; }

  const nanobind::args& arguments_;
  std::string_view given_;
  std::string spelled_;
  std::size_t operand_count_;
  std::size_t first_ = 1;
  std::size_t step_ = 1;
};

ResultOrder to_result_order(nanobind::handle order);
Casting to_casting(nanobind::handle casting);

/// Sets `optimize` and `memory_limit` in `options`, whose dtype must be set already.
void read_optimize(nanobind::handle optimize, nanobind::handle memory_limit,
                   const std::vector<Array>& operands, EinsumOptions& options);

DotDimensions to_dot_dimensions(nanobind::handle dimension_numbers);
DotOptions to_dot_options(nanobind::handle precision, nanobind::handle preferred_element_type);

/// The dimensions of numpy.tensordot's `axes`.
DotDimensions to_tensordot_dimensions(nanobind::handle axes, int lhs_rank, int rhs_rank);

PartialShape to_partial_shape(nanobind::handle shape);

}  // namespace einloom::python
