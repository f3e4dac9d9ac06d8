#include "einloom/backend/cuda/plan/hazards.h"

namespace einloom::cuda {

Hazards::Stretches::iterator Hazards::cut_at(std::uintptr_t address) {
  const auto containing = std::prev(stretches_.upper_bound(address));
  return stretches_.try_emplace(containing, address, containing->second);
}

std::set<int> Hazards::add_task(const std::vector<Touch>& touches) {
  const int task = tasks_++;
  std::set<int> earlier;
  for (const auto [begin, end, is_written] : touches) {
    if (begin == end) continue;
    const auto first = cut_at(begin);
    const auto last = cut_at(end);
    for (auto stretch = first; stretch != last; ++stretch) {
      auto& [writer, readers] = stretch->second;
      // The readers have waited for the writer.
      if (!is_written || readers.empty()) earlier.insert(writer);
      if (is_written) earlier.insert(readers.begin(), readers.end());
      readers.push_back(task);
    }
    if (!is_written) continue;
    first->second = {task, {}};
    stretches_.erase(std::next(first), last);
  }
  earlier.erase(-1);
  earlier.erase(task);
  return earlier;
}

}  // namespace einloom::cuda
