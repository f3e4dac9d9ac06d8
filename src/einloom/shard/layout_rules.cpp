#include "einloom/shard/layout_rules.h"

#include <algorithm>

#include "einloom/base/fail.h"

namespace einloom {

LayoutRules::LayoutRules(const std::string& text) {
  for (const auto& [dimension, second] : split_pairs(text)) {
    if (dimension == "auto" && !second) {
      is_auto_ = true;
      continue;
    }
    const std::string mesh_dimension = second.value_or("");
    if (dimension.empty() || mesh_dimension.empty() ||
        mesh_dimension.find(':') != std::string::npos) {
      fail(R"(the rule for "{:.80}" in layout "{:.200}" must be two names, such as "batch:rows")",
           dimension, text);
    }
    rules_.emplace(dimension, mesh_dimension);
  }
}

MeshAxes LayoutRules::tensor_dimension_to_mesh_axes(const DimensionRef& dimension,
                                                    const Shape& mesh_shape) const {
  MeshAxes axes;
  for (const auto& [name, mesh_dimension] : rules_) {
    if (name != dimension.name) continue;
    if (const std::optional<int> axis = mesh_shape.find(mesh_dimension)) axes.push_back(*axis);
  }
  std::ranges::sort(axes);
  return axes;
}

std::optional<int> LayoutRules::tensor_dimension_to_mesh_axis(const DimensionRef& dimension,
                                                              const Shape& mesh_shape) const {
  const MeshAxes axes = tensor_dimension_to_mesh_axes(dimension, mesh_shape);
  if (axes.size() > 1) {
    fail(R"("{}" is split over {} mesh dimensions. Use tensor_dimension_to_mesh_axes.)",
         dimension.name, axes.size());
  }
  return axes.empty() ? std::nullopt : std::optional(axes[0]);
}

std::vector<std::optional<int>> LayoutRules::tensor_layout(const Shape& shape,
                                                           const Shape& mesh_shape) const {
  if (const auto clash = find_clash(shape, mesh_shape)) {
    clash->refuse("tensor_layout", to_string(shape));
  }
  std::vector<std::optional<int>> axes;
  for (const Dimension& dim : shape) axes.push_back(tensor_dimension_to_mesh_axis(dim, mesh_shape));
  return axes;
}

std::vector<std::string> LayoutRules::mesh_dimension_name_to_tensor_dimension_names(
    const std::string& mesh_dimension_name) const {
  std::vector<std::string> names;
  for (const auto& [name, mesh_dimension] : rules_) {
    if (mesh_dimension == mesh_dimension_name) names.push_back(name);
  }
  return names;
}

std::optional<LayoutRules::Clash> LayoutRules::find_clash(const Shape& shape,
                                                          const Shape& mesh_shape) const {
  std::vector<const Dimension*> users(mesh_shape.ndims());
  for (const Dimension& dim : shape) {
    for (const int axis : tensor_dimension_to_mesh_axes(dim, mesh_shape)) {
      if (users[axis] != nullptr) return Clash{users[axis]->name, dim.name, mesh_shape[axis].name};
      users[axis] = &dim;
    }
  }
  return std::nullopt;
}

void LayoutRules::Clash::refuse(std::string_view operation, std::string_view tensor) const {
  fail(
      "{}: \"{}\" and \"{}\" are both split over mesh dimension \"{}\", but tensor {} has both.\n"
      "Split one of them over another mesh dimension, or let layout=\"auto\" choose.",
      operation, first, second, mesh_dimension, tensor);
}

std::string to_string(const LayoutRules& layout) {
  std::string text = layout.is_auto() ? "auto" : "";
  for (const auto& [name, mesh_dimension] : layout.rules()) {
    text += fmt::format("{}{}:{}", text.empty() ? "" : ",", name, mesh_dimension);
  }
  return text;
}

}  // namespace einloom
