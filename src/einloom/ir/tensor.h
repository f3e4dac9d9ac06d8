#pragma once

// The handles that users hold. Each keeps its graph alive, and is cheap to copy.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "einloom/base/dtype.h"
#include "einloom/base/shape.h"

namespace einloom {

struct GraphData;
class Tensor;

/// A tensor program under construction. One thread at a time may add to it.
class Graph {
 public:
  Graph();

  std::vector<Tensor> all_variables() const;
  std::vector<Tensor> trainable_variables() const;
  /// `name` on the first call with it, then `name_1`, `name_2`, …
  std::string unique_name(const std::string& name) const;
  std::string to_string() const;

  GraphData& data() const { return *data_; }
  /// It expires with the last handle.
  std::weak_ptr<GraphData> watch() const { return data_; }
  bool operator==(const Graph&) const = default;

 private:
  std::shared_ptr<GraphData> data_;
};

/// A name for a set of processors; a Runtime says which. Meshes of one name are one mesh.
class Mesh {
 public:
  Mesh(Graph graph, const std::string& name);

  const Graph& graph() const { return graph_; }
  const std::string& name() const;
  int id() const { return id_; }
  bool operator==(const Mesh&) const = default;

 private:
  friend class Tensor;
  Mesh(Graph graph, int id) : graph_(std::move(graph)), id_(id) {}

  Graph graph_;
  int id_;
};

/// A value of a graph.
class Tensor {
 public:
  Tensor(Graph graph, int id) : graph_(std::move(graph)), id_(id) {}

  const Graph& graph() const { return graph_; }
  Mesh mesh() const;
  const Shape& shape() const;
  DType dtype() const;
  Index size() const { return shape().size(); }
  std::string name() const;
  int id() const { return id_; }

  /// Gives the tensor a name for messages and plans, unless it has one.
  Tensor named(std::string name) const;

 private:
  Graph graph_;
  int id_;
};

/// "h (batch:100,hidden:1024)".
std::string to_string(const Tensor& tensor);

/// Throws ValueError, naming `operation`, unless `tensor` belongs to `graph`.
void expect_graph(std::string_view operation, const Tensor& tensor, const Graph& graph);

/// While one lives, the graph's new values are internal: see Value.
class InternalScope {
 public:
  explicit InternalScope(Graph graph);
  ~InternalScope();
  InternalScope(const InternalScope&) = delete;
  InternalScope& operator=(const InternalScope&) = delete;

 private:
  Graph graph_;
};

}  // namespace einloom
