#pragma once

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "einloom/base/shape.h"

namespace einloom {

/// Axes of a mesh, by number.
using MeshAxes = std::vector<int>;

/// Which tensor dimensions are split over which mesh dimensions. A tensor dimension that has
/// several rules is split over all of them, in the mesh's order.
class LayoutRules {
 public:
  /// A tensor dimension's name, and a mesh dimension's.
  using Rule = std::pair<std::string, std::string>;

  LayoutRules() = default;
  LayoutRules(const std::vector<Rule>& rules) : rules_(rules.begin(), rules.end()) {}
  /// From "batch:rows,hidden:cols"; ";" also separates rules. The entry "auto" leaves the
  /// dimensions that no rule names to the layout search.
  LayoutRules(const char* text) : LayoutRules(std::string(text)) {}
  LayoutRules(const std::string& text);

  const std::set<Rule>& rules() const { return rules_; }
  bool is_auto() const { return is_auto_; }
  /// The rules without "auto".
  LayoutRules pinned() const { return std::vector(rules_.begin(), rules_.end()); }

  MeshAxes tensor_dimension_to_mesh_axes(const DimensionRef& dimension,
                                         const Shape& mesh_shape) const;
  /// Throws ValueError if there are several.
  std::optional<int> tensor_dimension_to_mesh_axis(const DimensionRef& dimension,
                                                   const Shape& mesh_shape) const;
  /// The mesh axis of each dimension. Throws ValueError if two share one.
  std::vector<std::optional<int>> tensor_layout(const Shape& shape, const Shape& mesh_shape) const;
  std::vector<std::string> mesh_dimension_name_to_tensor_dimension_names(
      const std::string& mesh_dimension_name) const;

  /// Two dimensions of a shape that are split over one mesh dimension, which no layout may ask for.
  struct Clash {
    std::string first;
    std::string second;
    std::string mesh_dimension;

    [[noreturn]] void refuse(std::string_view operation, std::string_view tensor) const;
  };
  std::optional<Clash> find_clash(const Shape& shape, const Shape& mesh_shape) const;

  bool operator==(const LayoutRules&) const = default;

 private:
  std::set<Rule> rules_;
  bool is_auto_ = false;
};

/// "batch:rows,hidden:cols".
std::string to_string(const LayoutRules& layout);

}  // namespace einloom
