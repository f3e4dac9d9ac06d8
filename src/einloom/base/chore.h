#pragma once

#include <chrono>
#include <functional>

namespace einloom {

/// While one exists, the long kernels that this thread starts call `work` between their blocks, on
/// this thread. It is how messages keep moving, which MPI does only inside its own calls.
class Chore {
 public:
  explicit Chore(std::function<void()> work);
  Chore(const Chore&) = delete;
  Chore& operator=(const Chore&) = delete;
  ~Chore();

  /// Does this thread's chore, if it has one and hasn't just done it.
  static void attend();

 private:
  std::function<void()> work_;
  Chore* outer_;
  std::chrono::steady_clock::time_point due_;
};

}  // namespace einloom
