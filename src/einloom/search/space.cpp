#include "einloom/search/space.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "einloom/base/fail.h"
#include "einloom/search/nodes.h"

namespace einloom::search {
namespace {

// kMaxProcessors allows no more dimensions that split anything.
constexpr int kMostAxes = 16;

// Among all the shapes of a count, the finest has every layout of the others once its axes may be
// combined, and far too many more. So from here on, a dimension takes one axis, and the coarser
// shapes stand for the combinations.
constexpr int kMostCombinedAxes = 3;

bool suits(const Problem& problem, const Shape& shape) {
  const auto has = [&](const std::string& name) { return shape.contains(name); };
  return std::ranges::all_of(problem.pinned.rules(), has, &LayoutRules::Rule::second) &&
         std::ranges::all_of(problem.split_variables_over, has);
}

}  // namespace

Names joined(Names a, const Names& b) { return unite(std::move(a), b); }

Index Space::Mesh::count(AxisSet axes) const {
  Index product = 1;
  for (auto rest = static_cast<unsigned>(axes); rest != 0; rest &= rest - 1) {
    product *= shape[std::countr_zero(rest)].size;
  }
  return product;
}

MeshOptions Space::any_mesh(const Problem& problem) {
  const auto found =
      std::ranges::find_if(problem.mesh_shapes, [&](auto& each) { return suits(problem, each); });
  const Shape& shape = found == problem.mesh_shapes.end() ? problem.mesh_shapes.back() : *found;
  return problem.options_for(Grid(problem.options_for(shape, problem.pinned)).shape(), {});
}

Space::Space(const Problem& problem, const std::vector<int>& nodes, Splits splits)
    : splits_(splits), pinned_(problem.pinned) {
  const GraphData& graph = *problem.graph;
  const Shape mesh_shape = any_mesh(problem).mesh_shape;
  names_.push_back({.is_whole = true});  // kStorage, which no size limits.
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const Value& value = graph.values[id];
    if (!problem.is_searched(id) || summarises_parts(graph.producer(id))) continue;
    for (const auto& [text, size] : value.shape) {
      Name& name = meet(text, size);
      name.is_dimension = true;
      name.is_visible |= !value.internal;
    }
    if (value.internal) continue;
    set_apart(names_of(value.shape));
    if (const auto clash = pinned_.find_clash(value.shape, mesh_shape)) {
      clash->refuse("the pinned rules", graph.name_of(id) + " " + to_string(value.shape));
    }
  }
  for (const int index : nodes) {
    const Node& node = graph.nodes[index];
    if (!problem.is_searched(node.results[0])) continue;
    for (const Factor& factor : node.signature.factors) {
      if (factor.role == Role::OwnPart || factor.role == Role::EveryPart) continue;
      meet(factor.name, factor.extent).is_whole |= factor.role == Role::Whole;
    }
    Names touched = names_of(node.signature.factors);
    for (const auto* values : {&node.operands, &node.results}) {
      for (const ValueId id : *values) touched = joined(touched, names_of(graph.values[id].shape));
    }
    for (const int name : touched) names_[name].is_used = true;
    if (splits == Splits::Even) set_apart(touched);
  }
  for (const Shape& each : problem.mesh_shapes) {
    if (suits(problem, each)) add_mesh(problem, each);
  }
}

Space::Name& Space::meet(const std::string& text, Index size) {
  const auto [entry, is_new] = numbers_.try_emplace(text, name_count());
  if (is_new) names_.push_back({text});
  Name& name = names_[entry->second];
  name.divisor = std::gcd(name.divisor, size);
  name.largest = std::max(name.largest, size);
  return name;
}

void Space::set_apart(const Names& names) {
  for (const int name : names) {
    Names& rivals = names_[name].rivals;
    for (const int other : names) {
      const auto place = std::ranges::lower_bound(rivals, other);
      if (other != name && (place == rivals.end() || *place != other)) rivals.insert(place, other);
    }
  }
}

std::vector<AxisSet> Space::options_of(const Name& name, const Mesh& mesh) const {
  AxisSet pinned = 0;
  for (const int axis : pinned_.tensor_dimension_to_mesh_axes(name.text, mesh.shape)) {
    pinned |= 1 << axis;
  }
  std::vector<AxisSet> options{pinned};
  if (pinned != 0 || !name.is_used || !name.is_dimension) return options;
  // Mesh TensorFlow neither has our internal names nor splits its anonymous ones.
  const bool is_barred = name.is_whole || !name.is_visible || name.text.starts_with("_anonymous_");
  for (int axis = 0; axis < mesh.shape.ndims(); ++axis) {
    const Index size = mesh.shape[axis].size;
    const bool fits = splits_ == Splits::Even ? !is_barred && name.divisor % size == 0
                                              : size > 1 && name.largest > 1;
    const std::size_t earlier = mesh.one_axis_each ? 1 : options.size();
    for (std::size_t i = 0; fits && i < earlier; ++i) options.push_back(options[i] | 1 << axis);
  }
  return options;
}

void Space::add_mesh(const Problem& problem, const Shape& shape) {
  if (shape.ndims() > kMostAxes) {
    fail("mesh shape {} has {} dimensions, but the layout search takes at most {}",
         to_string(shape), shape.ndims(), kMostAxes);
  }
  const bool is_fine = problem.mesh_shapes.size() > 1 && shape.ndims() > kMostCombinedAxes;
  Mesh mesh{.shape = shape, .one_axis_each = splits_ == Splits::Even || is_fine};
  for (const Name& name : names_) mesh.options.push_back(options_of(name, mesh));
  for (const std::string& name : problem.split_variables_over) {
    mesh.options[kStorage][0] |= 1 << shape.axis_of(name);
  }
  for (const std::vector<AxisSet>& options : mesh.options) {
    mesh.usable.push_back(std::reduce(options.begin(), options.end(), 0, std::bit_or()));
  }
  // The order of axes matters to a dimension that has several, and to moves between meshes.
  const bool may_swap = mesh.one_axis_each && pinned_.rules().empty() && problem.meshes.empty() &&
                        problem.split_variables_over.empty();
  mesh.twin.resize(shape.ndims());
  for (int axis = 1; may_swap && axis < shape.ndims(); ++axis) {
    if (shape[axis].size == shape[axis - 1].size &&
        problem.machine.link_of(shape, axis) == problem.machine.link_of(shape, axis - 1)) {
      mesh.twin[axis] = 1 << (axis - 1);
    }
  }
  meshes_.push_back(std::move(mesh));
}

Assignment Space::start(const Mesh& mesh) const {
  Assignment assignment;
  for (const auto& options : mesh.options) {
    assignment.push_back(options.size() == 1 ? options[0] : kOpen);
  }
  return assignment;
}

std::vector<AxisSet> Space::reach(const Mesh& mesh, const Assignment& assignment) const {
  std::vector<AxisSet> axes = assignment;
  for (int name = 0; name < name_count(); ++name) {
    if (assignment[name] != kOpen) continue;
    axes[name] = mesh.usable[name];
    for (const int rival : rivals(name)) {
      if (assignment[rival] != kOpen) axes[name] &= ~assignment[rival];
    }
  }
  return axes;
}

std::vector<double> Space::most_parts(const Mesh& mesh, const Assignment& assignment,
                                      const std::vector<AxisSet>& reach,
                                      const std::vector<Names>& spaces) const {
  std::vector<double> parts;
  parts.reserve(spaces.size());
  for (const Names& names : spaces) parts.push_back(most_parts(mesh, assignment, reach, names));
  return parts;
}

double Space::most_parts(const Mesh& mesh, const Assignment& assignment,
                         const std::vector<AxisSet>& reach, const Names& names) const {
  AxisSet all = 0;
  double product = 1;
  for (const int name : names) {
    all |= reach[name];
    Index parts = mesh.count(reach[name]);
    if (mesh.one_axis_each && assignment[name] == kOpen) {
      parts = 1;
      for (AxisSet rest = reach[name]; rest != 0; rest &= rest - 1) {
        parts = std::max(parts, mesh.count(rest & -rest));
      }
    }
    // A whole factor hands its axes to another, which may be longer.
    if (!names_[name].is_whole) parts = std::min(parts, std::max<Index>(names_[name].largest, 1));
    product *= static_cast<double>(parts);
  }
  return std::min(product, static_cast<double>(mesh.count(all)));
}

LayoutRules Space::rules(const Mesh& mesh, const Assignment& assignment, const Names& names) const {
  std::vector<LayoutRules::Rule> list(pinned_.rules().begin(), pinned_.rules().end());
  for (const int name : names) {
    for (int axis = 0; name != kStorage && axis < mesh.shape.ndims(); ++axis) {
      if ((assignment[name] >> axis & 1) == 0) continue;
      list.emplace_back(names_[name].text, mesh.shape[axis].name);
    }
  }
  return list;
}

LayoutRules Space::rules(const Mesh& mesh, const Assignment& assignment) const {
  Names all(name_count());
  std::iota(all.begin(), all.end(), 0);
  return rules(mesh, assignment, all);
}

}  // namespace einloom::search
