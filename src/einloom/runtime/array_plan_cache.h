#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "einloom/base/array.h"
#include "einloom/base/function_ref.h"

namespace einloom {

struct ArrayPlan;

/// Everything that a plan depends on, as bytes. Lists carry their lengths, so that two different
/// calls never spell the same key.
class PlanKey {
 public:
  void clear() { bytes_.clear(); }
  void add(Index number) { bytes_.append(reinterpret_cast<const char*>(&number), sizeof number); }
  template <class List>
  void add_list(const List& list) {
    add(static_cast<Index>(list.size()));
    bytes_.append(reinterpret_cast<const char*>(list.data()), list.size() * sizeof list[0]);
  }
  void add_layout(const Array& array) {
    add(static_cast<Index>(array.dtype()));
    add_list(array.shape());
    add_list(array.strides());
  }
  std::string_view bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

/// The plan for `key` from the process's cache, or else from `make`, which runs without a lock. The
/// cache drops the least recently used plans beyond a few megabytes, and survives a fork.
std::shared_ptr<const ArrayPlan> cached_plan(const PlanKey& key,
                                             FunctionRef<std::shared_ptr<const ArrayPlan>()> make);

}  // namespace einloom
