#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "einloom/base/array.h"
#include "einloom/ops/einsum/dot_rules.h"
#include "einloom/ops/variables.h"
#include "einloom/runtime/explain.h"
#include "einloom/runtime/variable_set.h"
#include "einloom/shard/topology.h"

namespace einloom {

class Communicator;
class Crew;
struct Compiled;

struct RuntimeOptions {
  /// Without one there is a single processor, which uses every core.
  Shape mesh_shape;
  /// With "auto", the fastest that fits is chosen for the first program that is compiled.
  LayoutRules layout;
  std::uint64_t seed = 0;
  /// "cpu", "cuda" for every GPU, "cuda:0,2" for some, or "reference" for the slow and plain back
  /// end that tests compare with. By default, what EINLOOM_DEVICE says, or else "cpu".
  std::string device;
  /// By name, the meshes that have a shape, layout and processors of their own.
  std::map<std::string, MeshOptions> meshes;
  /// See MeshOptions.
  std::vector<std::string> split_variables_over;
  /// The ranks that the processors are spread over: see comm/world.h. By default, the world's.
  std::shared_ptr<Communicator> communicator;
  /// For an automatic layout without a mesh shape. By default, the number of ranks.
  std::optional<Index> processor_count;
  /// For an automatic layout: bytes per process. By default, what is available.
  std::optional<Index> memory_limit;
  std::optional<Machine> machine;  ///< By default Machine::current().
  /// A file for a Chrome trace of the first calls.
  std::optional<io::Path> profile;
  /// High lets a GPU round the operands of float32 products to TensorFloat-32.
  Precision precision = Precision::Highest;
};

/// Arrays, by the names of their placeholders.
using Feeds = std::map<std::string, Array>;

/// A program that is ready to call. It keeps its runtime's variables alive.
class CompiledProgram {
 public:
  /// Returns new C-ordered arrays, and then applies the updates. Feeds are converted to their
  /// placeholders' types unless that drops a fraction or an imaginary part, or overflows an
  /// integer. A call that throws has changed no variable.
  std::vector<Array> operator()(const Feeds& feeds = {}) const;

  /// The layouts, collectives, flops, bytes and peak memory, as text. Nothing runs.
  std::string explain() const { return to_string(explanation()); }
  Explanation explanation() const;
  /// With more than 64 processors in a process, a program is lowered only when it is called, which
  /// then reads the graph. Calls of this copy don't.
  CompiledProgram lowered() const;
  /// This process's instructions, one to a line.
  std::string listing() const;
  /// The bytes that all the processors send each other in a call. A while loop counts one step.
  Index predicted_bytes() const;

 private:
  friend class Runtime;
  CompiledProgram(std::shared_ptr<Crew> crew, Request request);

  std::shared_ptr<Crew> crew_;
  std::shared_ptr<const Request> request_;
  std::vector<std::shared_ptr<Compiled>> compiled_;  // By session; empty until it is lowered.
};

/// Runs a graph on a mesh of processors, and owns the values of its variables, each of which is
/// initialized when it is first used, or before a variable that its initializer reads is updated.
/// Calls from several threads take turns.
class Runtime {
 public:
  explicit Runtime(const Graph& graph, const RuntimeOptions& options = {});

  /// Feeds and outputs are whole arrays on every rank, except that for the placeholders and outputs
  /// in `local` each rank has just its local_box. Throws ValueError if the layout is illegal for a
  /// tensor that the program computes.
  CompiledProgram compile(const std::vector<Tensor>& outputs,
                          const std::vector<Update>& updates = {},
                          const std::vector<Tensor>& local = {}) const;

  /// Compiles, unless it did so lately, and calls.
  std::vector<Array> run(const std::vector<Tensor>& outputs, const Feeds& feeds = {},
                         const std::vector<Update>& updates = {}) const {
    return compile(outputs, updates)(feeds);
  }

  /// All of the graph's variables, the step and the seed.
  VariableSet variables() const;
  /// Some variables, by their names in files.
  VariableSet variables(const std::map<std::string, Tensor>& named) const;
  void save(const io::Path& directory) const { variables().save(directory); }
  void restore(const io::Path& path) const { variables().restore(path); }

  /// The part of a tensor that the layout gives this rank's processors.
  Box local_box(const Tensor& tensor) const;
  /// The tensor data that this rank has sent over the runtime's communicator so far.
  Index bytes_sent() const;
  /// The arena and the variables that this process has allocated so far.
  Index allocated_bytes() const;

  const Graph& graph() const;
  const Shape& mesh_shape() const;
  const LayoutRules& layout() const;

 private:
  std::shared_ptr<Crew> crew_;
};

/// Computes a tensor now, on one processor of this process, with the first values of any variables.
Array evaluate(const Tensor& tensor);

}  // namespace einloom
