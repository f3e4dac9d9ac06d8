#include "einloom/ops/einsum/resolve.h"

#include <algorithm>

#include "einloom/base/fail.h"

namespace einloom {
namespace {

bool has_ellipsis(const Subscripts& term) { return std::ranges::count(term, kEllipsis) > 0; }

int letter_count(const Subscripts& term) {
  return static_cast<int>(term.size()) - static_cast<int>(has_ellipsis(term));
}

void check_operand_count(const Equation& equation, std::size_t count) {
  if (equation.operands.size() != count) {
    fail("einsum: the equation has {} operand{}, but the call has {}.", equation.operands.size(),
         equation.operands.size() == 1 ? "" : "s", count);
  }
}

// Numbers the labels, the axes under the ellipsis first, and unifies the sizes of each.
class Unifier {
 public:
  Unifier(const Equation& equation, std::span<const PartialShape> shapes)
      : equation_(equation), shapes_(shapes) {
    for (std::size_t operand = 0; operand < shapes.size(); ++operand) {
      ellipsis_rank_ = std::max(ellipsis_rank_, ellipsis_rank_of(operand));
      const Subscripts& term = equation.operands[operand];
      std::ranges::remove_copy(term, std::back_inserter(names_), kEllipsis);
    }
    if (ellipsis_rank_ > 0 && !has_ellipsis(equation.output)) {
      fail("einsum: the ellipsis covers {} ax{}s, so the output \"{}\" needs one too.",
           ellipsis_rank_, ellipsis_rank_ == 1 ? 'i' : 'e', spell(equation.output));
    }
    std::ranges::sort(names_);
    names_.erase(std::unique(names_.begin(), names_.end()), names_.end());
    names_.insert(names_.begin(), ellipsis_rank_, kEllipsis);
    labels_.resize(names_.size());
    for (std::size_t operand = 0; operand < shapes.size(); ++operand) unify(operand);
  }

  const Subscripts& names() const { return names_; }
  std::optional<Index> size_of_label(int label) const { return labels_[label].size; }
  Labels operand_axes(std::size_t operand) const {
    return axes_of(equation_.operands[operand], ellipsis_rank_of(operand));
  }
  Labels output_axes() const { return axes_of(equation_.output, ellipsis_rank_); }

 private:
  struct Label {
    std::optional<Index> size = 1;
    std::size_t sized_by = 0;
    std::optional<Index> size_in_operand;  // While one operand is being read.
  };

  std::string describe(std::size_t operand) const {
    return fmt::format("operand {} (\"{}\", shape {})", operand, spell(equation_.operands[operand]),
                       to_string(shapes_[operand]));
  }

  int ellipsis_rank_of(std::size_t operand) const {
    const Subscripts& term = equation_.operands[operand];
    const int rank = static_cast<int>(shapes_[operand].size());
    const int spare = rank - letter_count(term);
    if (spare < 0 || (spare > 0 && !has_ellipsis(term))) {
      fail("einsum: {} has rank {}, but its labels need {}{}.", describe(operand), rank,
           has_ellipsis(term) ? "at least " : "", letter_count(term));
    }
    return spare;
  }

  // Ellipses line up at their right ends.
  Labels axes_of(const Subscripts& term, int covered) const {
    Labels axes;
    axes.reserve(term.size() + covered);
    for (const int code : term) {
      if (code == kEllipsis) {
        for (int i = ellipsis_rank_ - covered; i < ellipsis_rank_; ++i) axes.push_back(i);
      } else {
        axes.push_back(static_cast<int>(std::ranges::lower_bound(names_, code) - names_.begin()));
      }
    }
    return axes;
  }

  void unify(std::size_t operand) {
    const PartialShape& shape = shapes_[operand];
    check_sizes(shape, "einsum");
    const Labels axes = operand_axes(operand);
    for (const int label : axes) labels_[label].size_in_operand.reset();
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      const std::optional<Index> size = shape[axis];
      std::optional<Index>& earlier = labels_[axes[axis]].size_in_operand;
      if (size && earlier && *size != *earlier) {
        fail("einsum: the diagonal \"{}\" of {} needs equal sizes, but has {} and {}.",
             spell({&names_[axes[axis]], 1}), describe(operand), *earlier, *size);
      }
      if (size) earlier = size;
    }
    for (const int number : axes) {
      Label& label = labels_[number];
      const std::optional<Index> size = label.size_in_operand;
      if (size == 1) continue;
      if (!label.size || label.size == 1) {
        label.size = size;
        label.sized_by = operand;
      } else if (size && size != label.size) {
        fail("einsum: {}\"{}\" has size {} in {}, but {} in {}.",
             number < ellipsis_rank_ ? "an axis under " : "", spell({&names_[number], 1}),
             *label.size, describe(label.sized_by), *size, describe(operand));
      }
    }
  }

  const Equation& equation_;
  std::span<const PartialShape> shapes_;
  int ellipsis_rank_ = 0;
  Subscripts names_;
  std::vector<Label> labels_;
};

// `seen` has one false per label, before and after.
Labels distinct_labels(const Labels& axes, std::vector<bool>& seen) {
  Labels labels;
  labels.reserve(axes.size());
  for (const int label : axes) {
    if (label == kBroadcastAxis || seen[label]) continue;
    seen[label] = true;
    labels.push_back(label);
  }
  for (const int label : labels) seen[label] = false;
  return labels;
}

}  // namespace

Extents ResolvedEinsum::output_shape() const {
  Extents shape;
  shape.reserve(output_axes.size());
  for (const int label : output_axes) shape.push_back(network.sizes[label]);
  return shape;
}

ResolvedEinsum resolve_einsum(const Equation& equation, std::span<const Extents> shapes) {
  check_operand_count(equation, shapes.size());
  std::vector<PartialShape> known(shapes.size());
  std::ranges::transform(shapes, known.begin(), known_shape);
  const Unifier unifier(equation, known);

  ResolvedEinsum resolved{.output_axes = unifier.output_axes(), .names = unifier.names()};
  Network& network = resolved.network;
  for (int label = 0; label < resolved.names.size(); ++label) {
    network.sizes.push_back(unifier.size_of_label(label).value_or(1));
  }
  std::vector<bool> seen(network.sizes.size());
  for (std::size_t operand = 0; operand < shapes.size(); ++operand) {
    Labels& axes = resolved.operand_axes.emplace_back(unifier.operand_axes(operand));
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      if (shapes[operand][axis] != network.sizes[axes[axis]]) axes[axis] = kBroadcastAxis;
    }
    network.operands.push_back(distinct_labels(axes, seen));
  }
  network.output = distinct_labels(resolved.output_axes, seen);
  return resolved;
}

std::optional<PartialShape> einsum_shape(std::string_view equation,
                                         std::span<const std::optional<PartialShape>> shapes) {
  const Equation parsed = parse_equation(equation);
  check_operand_count(parsed, shapes.size());
  bool rank_is_known = true;
  std::vector<PartialShape> ranked;
  for (std::size_t operand = 0; operand < shapes.size(); ++operand) {
    const Subscripts& term = parsed.operands[operand];
    ranked.push_back(shapes[operand].value_or(PartialShape(letter_count(term))));
    if (!shapes[operand] && has_ellipsis(term)) rank_is_known = !has_ellipsis(parsed.output);
  }
  const Unifier unifier(parsed, ranked);
  if (!rank_is_known) return std::nullopt;
  PartialShape result;
  for (const int label : unifier.output_axes()) result.push_back(unifier.size_of_label(label));
  return result;
}

}  // namespace einloom
