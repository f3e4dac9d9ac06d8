#include "einloom/backend/cuda/plan/batching.h"

namespace einloom::cuda {
namespace {

// A larger launch fills the GPU alone, and would only make the others wait for its operands.
constexpr Index kMostBatchedBlocks = 512;
// A kernel takes 32 KiB of arguments, and a batch's are padded to at most twice their size.
constexpr Index kMostBatchArgumentBytes = 8 << 10;

}  // namespace

std::optional<int> Batcher::add(const std::vector<Region>& regions, const Kernel* kernel,
                                int next) {
  std::vector<Hazards::Touch> touches;
  for (const auto& [place, bytes, is_written] : regions) {
    constexpr int kSlotShift = 42;  // No block has so many bytes.
    const std::uintptr_t start =
        (static_cast<std::uintptr_t>(place.slot - Place::kSaved) << kSlotShift) + place.offset;
    touches.push_back({start, start + bytes, is_written});
  }
  int awaited = -1;
  for (const int earlier : hazards_.add_task(touches)) awaited = std::max(awaited, tasks_[earlier]);
  tasks_.push_back(next);
  if (kernel == nullptr || kernel->blocks > kMostBatchedBlocks) return std::nullopt;

  const Index bytes = 8 * (std::ssize(regions) + std::ssize(kernel->numbers));
  const auto [entry, is_new] = latest_.try_emplace({kernel->source, kernel->blocks});
  Batch& batch = entry->second;
  if (is_new || batch.task <= awaited || batch.argument_bytes + bytes > kMostBatchArgumentBytes) {
    batch = {next, bytes};
    return std::nullopt;
  }
  batch.argument_bytes += bytes;
  return tasks_.back() = batch.task;
}

}  // namespace einloom::cuda
