#pragma once

// Internal: the layouts that a search may return, with names and mesh axes as small numbers.

#include <map>
#include <string>
#include <vector>

#include "einloom/search/problem.h"

namespace einloom::search {

/// One bit per mesh axis.
using AxisSet = int;
inline constexpr AxisSet kOpen = -1;
/// By name, the axes that it is split over, or kOpen while that is undecided.
using Assignment = std::vector<AxisSet>;
/// The numbers of some dimension names, in increasing order.
using Names = std::vector<int>;

/// The sorted union.
Names joined(Names a, const Names& b);

/// Mesh TensorFlow's rules, or all that the partitioner accepts.
enum class Splits : std::uint8_t { Even, Any };

class Space {
 public:
  /// A mesh shape, and what each name may take of it.
  struct Mesh {
    Shape shape;
    std::vector<std::vector<AxisSet>> options;  ///< By name.
    std::vector<AxisSet> usable;                ///< By name: the union of its options.
    bool one_axis_each;
    /// By axis, the bit of an earlier axis that it could swap places with, or zero.
    std::vector<AxisSet> twin;

    Index count(AxisSet axes) const;
  };

  /// The first shape that the problem's rules fit, with nothing split. Throws ValueError if none.
  static MeshOptions any_mesh(const Problem& problem);

  /// Every layout of the space is legal for the whole graph. Only names that `nodes` use are split.
  Space(const Problem& problem, const std::vector<int>& nodes, Splits splits);

  int name_count() const { return static_cast<int>(names_.size()); }
  const std::vector<Mesh>& meshes() const { return meshes_; }
  /// The names that can't share an axis with this one.
  const Names& rivals(int name) const { return names_[name].rivals; }

  /// A name that no tensor has, split over the axes along which variables are stored in parts.
  static constexpr int kStorage = 0;
  /// Those that the space has of a shape's dimensions, or of a signature's factors.
  template <class Named>
  Names names_of(const Named& entries) const {
    Names names;
    for (const auto& entry : entries) {
      const auto found = numbers_.find(entry.name);
      if (found != numbers_.end()) names.push_back(found->second);
    }
    return joined(std::move(names), {});
  }

  /// Only the names that have one option are decided.
  Assignment start(const Mesh& mesh) const;
  /// By name, the axes that it has or, if it is open, could still get.
  std::vector<AxisSet> reach(const Mesh& mesh, const Assignment& assignment) const;
  /// No layout that completes `assignment` cuts a space of these names into more parts.
  double most_parts(const Mesh& mesh, const Assignment& assignment,
                    const std::vector<AxisSet>& reach, const Names& names) const;

  /// The same for each of several spaces.
  std::vector<double> most_parts(const Mesh& mesh, const Assignment& assignment,
                                 const std::vector<AxisSet>& reach,
                                 const std::vector<Names>& spaces) const;

  /// The rules for some decided names, or for all with the pinned ones.
  LayoutRules rules(const Mesh& mesh, const Assignment& assignment, const Names& names) const;
  LayoutRules rules(const Mesh& mesh, const Assignment& assignment) const;

 private:
  struct Name {
    std::string text;
    Index divisor = 0;  // Of all its sizes.
    Index largest = 0;
    bool is_dimension = false;  // Some factors have names of their own.
    bool is_used = false;
    bool is_visible = false;
    bool is_whole = false;  // For some operation.
    Names rivals;
  };

  Name& meet(const std::string& text, Index size);
  void set_apart(const Names& names);
  std::vector<AxisSet> options_of(const Name& name, const Mesh& mesh) const;
  void add_mesh(const Problem& problem, const Shape& shape);

  Splits splits_;
  LayoutRules pinned_;
  std::vector<Name> names_;
  std::map<std::string, int> numbers_;
  std::vector<Mesh> meshes_;
};

}  // namespace einloom::search
