// Layout rules, a mesh's shape and a tensor's shape, each on its own line.

#include "einloom/shard/layout_rules.h"

#include "fuzz.h"

namespace einloom {

void fuzz(std::string_view input) {
  const LayoutRules layout(take_line(input));
  expect(accepted([&] { return LayoutRules(to_string(layout)); }) == layout,
         "a layout survives being printed");
  expect(layout.pinned().rules() == layout.rules(), "pinning keeps every rule");

  const Shape mesh(take_line(input));
  const Shape shape(take_line(input));
  bool clashes = false;
  for (const Dimension& mesh_dimension : mesh) {
    int users = 0;
    for (const Dimension& dimension : shape) {
      users += static_cast<int>(layout.rules().count({dimension.name, mesh_dimension.name}));
    }
    clashes = clashes || users > 1;
  }
  expect(layout.find_clash(shape, mesh).has_value() == clashes, "every clash is found");

  const std::vector<std::optional<int>> axes = layout.tensor_layout(shape, mesh);
  for (int axis = 0; axis < shape.ndims(); ++axis) {
    const std::optional<int> mesh_axis = axes[axis];
    expect(!mesh_axis || layout.rules().contains({shape[axis].name, mesh[*mesh_axis].name}),
           "only a rule splits a dimension");
  }
}

}  // namespace einloom
