#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

namespace einloom::cuda {

/// Finds which earlier tasks each one must wait for, from the addresses that they touch. All the
/// others may run at the same time as it.
class Hazards {
 public:
  struct Touch {
    std::uintptr_t begin;
    std::uintptr_t end;
    bool is_written;
  };

  /// Tasks are numbered from 0 in the order in which they are added.
  std::set<int> add_task(const std::vector<Touch>& touches);

 private:
  struct Stretch {
    int writer = -1;
    std::vector<int> readers;  // Since then.
  };
  using Stretches = std::map<std::uintptr_t, Stretch>;  // Each lasts until the next.
  Stretches::iterator cut_at(std::uintptr_t address);

  Stretches stretches_{{0, {}}};
  int tasks_ = 0;
};

}  // namespace einloom::cuda
