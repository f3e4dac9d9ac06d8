#pragma once

#include <map>
#include <string>
#include <vector>

#include "einloom/base/box.h"
#include "einloom/shard/layout_rules.h"

namespace einloom {

inline constexpr int kMaxProcessors = 1 << 16;

/// How one Mesh is run.
struct MeshOptions {
  Shape mesh_shape;
  LayoutRules layout;
  /// The processor at each position of the shape, in C order. By default 0, 1, 2, …
  std::vector<int> processors;
  /// Mesh dimensions, usually the data-parallel ones, along which each variable is stored and
  /// updated in parts instead of copies. A step gathers what it reads.
  std::vector<std::string> split_variables_over;
};

/// The processors of a mesh, arranged in its shape.
class Grid {
 public:
  explicit Grid(MeshOptions options);

  const Shape& shape() const { return options_.mesh_shape; }
  const LayoutRules& layout() const { return options_.layout; }
  const std::vector<int>& processors() const { return options_.processors; }
  const MeshAxes& storage_axes() const { return storage_axes_; }
  int size() const { return static_cast<int>(processors().size()); }

  Extents coordinates(int position) const;
  int position(const Extents& coordinates) const;
  /// The axes, of more than one processor, that a dimension is split over.
  MeshAxes axes_of(const std::string& dimension) const;
  /// The number of processors along these axes together.
  Index count(const MeshAxes& axes) const;
  /// Steps the coordinates along `axes` in C order. Returns false once they are back at zero.
  bool advance(Extents& coordinates, const MeshAxes& axes) const;

 private:
  MeshOptions options_;
  MeshAxes storage_axes_;
};

/// Which processors each mesh has, and which of them live in this process. Plans point into it.
class Topology {
 public:
  /// `meshes` holds, by name, the meshes that differ from `shared`. The processors are dealt out to
  /// the `rank_count` processes in blocks.
  explicit Topology(MeshOptions shared, const std::map<std::string, MeshOptions>& meshes = {},
                    int rank = 0, int rank_count = 1);
  Topology(const Topology&) = delete;
  Topology& operator=(const Topology&) = delete;

  const Grid& grid_of(const std::string& mesh) const;
  const Grid& shared_grid() const { return shared_; }
  /// All the processors in a row. A rank that would have none has one that is in no mesh.
  const Grid& world() const { return world_; }
  int rank() const { return rank_; }
  int rank_count() const { return rank_count_; }
  Interval processors_of(int rank) const;
  int rank_of(int processor) const;
  Interval local_processors() const { return processors_of(rank_); }

 private:
  Grid shared_;
  std::map<std::string, Grid> grids_;
  Grid world_;
  int rank_;
  int rank_count_;
};

}  // namespace einloom
