#pragma once

// Internal.

#include "einloom/base/function_ref.h"
#include "einloom/runtime/session.h"

namespace einloom {

/// The sessions of one runtime. There is one, unless this process drives several GPUs. Then each
/// GPU has a session, which acts as a rank, on a thread of its own.
class Crew {
 public:
  Crew(const Graph& graph, const RuntimeOptions& options);

  std::size_t size() const { return sessions_.size(); }
  Session& operator[](std::size_t member) const { return *sessions_[member]; }
  /// It answers for all, and runs on the caller's thread.
  Session& first() const { return *sessions_[0]; }

  /// Does `work` for every member at once. If it fails, the first member's error is thrown.
  void together(FunctionRef<void(std::size_t member)> work);

 private:
  std::vector<std::unique_ptr<Session>> sessions_;
  Turns turns_;
};

}  // namespace einloom
