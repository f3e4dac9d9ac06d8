#include "einloom/ops/einsum/dot_rules.h"

#include <algorithm>
#include <numeric>

#include "einloom/base/fail.h"

namespace einloom {
namespace {

void check_counts(std::string_view role, const std::vector<int>& lhs, const std::vector<int>& rhs) {
  if (lhs.size() != rhs.size()) {
    fail("dot_general: lhs and rhs must have the same number of {} dimensions, but have {} and {}.",
         role, lhs.size(), rhs.size());
  }
}

// The axes that neither list names.
std::vector<int> free_axes(std::string_view side, const PartialShape& shape,
                           const std::vector<int>& contracting, const std::vector<int>& batch) {
  check_sizes(shape, "dot_general");
  std::vector<bool> listed(shape.size());
  for (const std::vector<int>* list : {&contracting, &batch}) {
    for (const int axis : *list) {
      if (axis < 0 || axis >= shape.size()) {
        fail("dot_general: {} has no axis {}: its shape {} has rank {}.", side, axis,
             to_string(shape), shape.size());
      }
      if (listed[axis]) fail("dot_general: axis {} of {} is listed twice.", axis, side);
      listed[axis] = true;
    }
  }
  std::vector<int> axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!listed[axis]) axes.push_back(axis);
  }
  return axes;
}

PartialShape paired_sizes(std::string_view role, const PartialShape& lhs, const PartialShape& rhs,
                          const std::vector<int>& lhs_axes, const std::vector<int>& rhs_axes) {
  PartialShape sizes;
  for (std::size_t i = 0; i < lhs_axes.size(); ++i) {
    const std::optional<Index> left = lhs[lhs_axes[i]];
    const std::optional<Index> right = rhs[rhs_axes[i]];
    if (left && right && *left != *right) {
      fail(
          "dot_general: {} dimensions must be equal, but are {} and {} (axis {} of lhs {}, axis {} "
          "of rhs {}).",
          role, *left, *right, lhs_axes[i], to_string(lhs), rhs_axes[i], to_string(rhs));
    }
    sizes.push_back(left ? left : right);
  }
  return sizes;
}

// The result's axes are the first labels, in order; the contracted ones follow.
struct DotLabels {
  PartialShape sizes;
  Labels lhs;
  Labels rhs;
  std::size_t result_rank;
};

DotLabels label_axes(const PartialShape& lhs, const PartialShape& rhs, const DotDimensions& dims) {
  check_counts("contracting", dims.lhs_contracting, dims.rhs_contracting);
  check_counts("batch", dims.lhs_batch, dims.rhs_batch);
  const std::vector<int> lhs_free = free_axes("lhs", lhs, dims.lhs_contracting, dims.lhs_batch);
  const std::vector<int> rhs_free = free_axes("rhs", rhs, dims.rhs_contracting, dims.rhs_batch);

  DotLabels labels{.lhs = Labels(lhs.size()), .rhs = Labels(rhs.size())};
  const auto add_label = [&](std::optional<Index> size) {
    labels.sizes.push_back(size);
    return static_cast<int>(labels.sizes.size()) - 1;
  };
  const auto add_pairs = [&](std::string_view role, const auto& lhs_axes, const auto& rhs_axes) {
    const PartialShape sizes = paired_sizes(role, lhs, rhs, lhs_axes, rhs_axes);
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      labels.lhs[lhs_axes[i]] = labels.rhs[rhs_axes[i]] = add_label(sizes[i]);
    }
  };
  add_pairs("batch", dims.lhs_batch, dims.rhs_batch);
  for (const int axis : lhs_free) labels.lhs[axis] = add_label(lhs[axis]);
  for (const int axis : rhs_free) labels.rhs[axis] = add_label(rhs[axis]);
  labels.result_rank = labels.sizes.size();
  add_pairs("contracting", dims.lhs_contracting, dims.rhs_contracting);
  return labels;
}

}  // namespace

Precision parse_precision(std::string_view name) {
  std::string lower(name);
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
  if (lower == "default") return Precision::Default;
  if (lower == "high") return Precision::High;
  if (lower == "highest") return Precision::Highest;
  fail(R"(dot_general: a precision is "default", "high" or "highest", not "{}".)", name);
}

ResolvedEinsum resolve_dot_general(const Extents& lhs, const Extents& rhs,
                                   const DotDimensions& dimensions) {
  const DotLabels labels = label_axes(known_shape(lhs), known_shape(rhs), dimensions);
  ResolvedEinsum resolved{.operand_axes = {labels.lhs, labels.rhs},
                          .output_axes = Labels(labels.result_rank)};
  std::iota(resolved.output_axes.begin(), resolved.output_axes.end(), 0);
  resolved.network = {.operands = resolved.operand_axes, .output = resolved.output_axes};
  for (const std::optional<Index>& size : labels.sizes) {
    resolved.names.push_back(numbered_label(static_cast<int>(resolved.names.size())));
    resolved.network.sizes.push_back(size.value_or(1));
  }
  return resolved;
}

PartialShape dot_general_shape(const PartialShape& lhs, const PartialShape& rhs,
                               const DotDimensions& dimensions) {
  DotLabels labels = label_axes(lhs, rhs, dimensions);
  labels.sizes.resize(labels.result_rank);
  return labels.sizes;
}

}  // namespace einloom
