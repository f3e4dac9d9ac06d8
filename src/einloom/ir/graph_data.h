#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "einloom/base/dtype.h"
#include "einloom/base/function_ref.h"
#include "einloom/base/shape.h"
#include "einloom/ir/signature.h"

namespace einloom {

class Primitive;

using ValueId = int;

struct Value {
  DType dtype;
  Shape shape;
  int mesh;
  int node;
  std::string name;  ///< Empty unless the user gave one.
  /// Made by the library, out of the user's sight, so no layout is refused on its account.
  bool internal;
};

struct Node {
  std::shared_ptr<const Primitive> primitive;
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  Signature signature;
};

struct Variable {
  std::string name;
  ValueId value;
  ValueId activation;  ///< What get_variable returns: the value, or a cast of it.
  ValueId initial;
  bool trainable;
  std::optional<ValueId> assigned;  ///< By the latest assign, for the layout search.
};

/// Where random operations take their keys from. Each one takes the next stream.
struct RandomSource {
  std::optional<ValueId> key;  ///< Without one, a hash of the runtime's seed and step.
  std::uint64_t next_stream = 0;
};

/// The contents of a graph. Nodes are only ever appended, so their order is topological; deques
/// keep references valid meanwhile.
struct GraphData {
  std::deque<Node> nodes;
  std::deque<Value> values;
  std::deque<std::string> meshes;
  std::deque<Variable> variables;
  std::map<std::string, int> variable_by_name;
  std::map<ValueId, int> variable_by_value;
  std::map<std::string, ValueId> placeholders;
  std::map<std::string, int> name_counts;
  RandomSource random;
  int internal_depth = 0;

  const Node& producer(ValueId value) const { return nodes[values[value].node]; }
  /// The user's name for a value, or else its operation's and its number.
  std::string name_of(ValueId value) const;
  /// The indices, in order, of the nodes that `roots` depend on.
  std::vector<int> live_nodes(const std::vector<ValueId>& roots) const;
  /// The same, without going past the values that are given.
  std::vector<int> live_nodes(const std::vector<ValueId>& roots,
                              FunctionRef<bool(ValueId)> is_given) const;
};

/// One line per node, with its signature.
std::string to_string(const GraphData& graph);

}  // namespace einloom
