#pragma once

// Internal.

#include <mutex>
#include <string>
#include <vector>

#include "einloom/io/file.h"
#include "einloom/ir/graph_data.h"
#include "einloom/program/communicator.h"
#include "einloom/program/trace.h"

namespace einloom {

/// Writes the first calls of a runtime to a file in Chrome's trace format, which Perfetto reads.
/// The file is complete after each call.
class Profiler {
 public:
  /// `rank` is this process's label. The first of `callers` writes for all of them.
  Profiler(io::Path path, int rank, Communicator& callers);

  /// Calls don't read the graph, so its names are copied when a program is compiled.
  void learn_names(const GraphData& graph);
  bool is_recording() const;
  /// All the callers call this, just after a vote. The call has made its updates by then, so an
  /// error of the file only ends the writing.
  void write(const Trace& trace);
  /// Throws that error, once.
  void report_failure();

 private:
  io::Path path_;
  int rank_;
  Communicator& callers_;
  std::mutex names_mutex_;
  std::vector<std::string> names_;  // By node.
  int calls_ = 0;
  bool is_writing_ = false;
  std::string failure_;
};

}  // namespace einloom
