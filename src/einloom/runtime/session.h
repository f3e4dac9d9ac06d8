#pragma once

// Internal: the state that a Runtime and its programs share.

#include <list>
#include <mutex>
#include <set>

#include "einloom/base/memory.h"
#include "einloom/lower/lower.h"
#include "einloom/program/backend.h"
#include "einloom/runtime/layout_choice.h"
#include "einloom/runtime/profiler.h"
#include "einloom/runtime/runtime.h"
#include "einloom/runtime/survey.h"

namespace einloom {

struct StoredVariable;

struct Compiled {
  Lowered lowered;
  Survey survey;
  /// Those that a call first initializes: what it reads or updates, and what starts from the
  /// latter.
  std::map<int, std::shared_ptr<StoredVariable>> variables;
  std::set<std::string> placeholders;    ///< All of the graph's, used or not.
  std::size_t graph_variable_count = 0;  ///< Likewise.
  std::string arena_purpose;
  std::unique_ptr<Executable> executable;  ///< Made by the first call.
  bool is_connected = false;               ///< Its transfers are prepared.
};

/// This process's part of a variable.
struct StoredVariable {
  io::TensorInfo info;
  std::map<Box, bool> boxes;  ///< Those that aren't empty, and whether this rank saves each.
  std::shared_ptr<Compiled> initializer;  ///< Null once it has run.
  std::map<Box, Array> shards;
};

/// Checks a program's tensors, and numbers them.
Request to_request(const Graph& graph, const std::vector<Tensor>& outputs,
                   const std::vector<Update>& updates);

/// Compiling reads the graph and never the variables' values; calling does the opposite. So each
/// has its own lock, and a call needs nothing from the thread that builds the graph.
class Session {
 public:
  /// The options have a communicator.
  Session(Graph graph, const RuntimeOptions& options, std::shared_ptr<const Backend> backend);

  const Graph& graph() const { return graph_; }
  const Topology& topology() const { return layout_choice_.topology(); }
  const LayoutChoice& layout_choice() const { return layout_choice_; }
  Communicator& communicator() const { return *communicator_; }

  std::shared_ptr<Compiled> compile(const Request& request);
  /// In a crew, only the first member returns the outputs.
  std::vector<Array> call(Compiled& compiled, const Feeds& feeds);
  Index allocated_bytes();

 private:
  friend class SessionVariables;

  std::shared_ptr<Compiled> build(const Request& request, std::optional<int> initialized);
  const std::shared_ptr<StoredVariable>& variable(int index);

  std::vector<Array> execute(Compiled& compiled, const Feeds& feeds, StoredVariable* initialized);
  void initialize(StoredVariable& variable);
  void* arena_for(const Compiled& compiled);
  void drop_arena();

  Graph graph_;
  std::shared_ptr<Communicator> communicator_;
  std::shared_ptr<Communicator> callers_;  // Those that compute together: see callers_among.
  LayoutChoice layout_choice_;
  std::optional<Profiler> profiler_;
  std::shared_ptr<const Backend> backend_;

  std::mutex compile_mutex_;
  std::map<int, std::shared_ptr<StoredVariable>> variables_;
  std::list<std::pair<Request, std::shared_ptr<Compiled>>> recent_;

  Turns call_mutex_;
  Block arena_;  // One for all the programs, since they take turns.
  Index arena_bytes_ = 0;
  std::uint64_t seed_;
  std::uint64_t step_ = 0;  // Counts the calls that drew random numbers.
};

}  // namespace einloom
