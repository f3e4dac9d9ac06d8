// einsum on arrays that belong to the caller.

#include "einloom/backend/cuda/backend.h"
#include "einloom/backend/cuda/plan/product.h"
#include "einloom/backend/cuda/run/routine.h"

namespace einloom::cuda {
namespace {

void plan_steps(Recipe& recipe, const std::vector<ChainStep>& steps, const Extents& alignments) {
  std::vector<Place> values;
  values.reserve(alignments.size() + steps.size());
  for (int slot = 0; slot < std::ssize(alignments); ++slot)
    values.push_back({slot, 0, alignments[slot]});
  const Place result = values.back();
  values.pop_back();
  const Index operands = std::ssize(values);
  for (const auto& [contraction, lhs, rhs, bytes] : steps) {
    const Place out = bytes == 0 ? result : recipe.scratch(bytes);
    recipe.with_temporaries([&, &contraction = contraction, lhs = lhs, rhs = rhs] {
      plan_contraction(recipe, contraction, values[lhs], values[rhs.value_or(lhs)], out);
    });
    if (bytes > 0) values.push_back(out);
    for (const int used : {lhs, rhs.value_or(0)}) {
      if (used >= operands) recipe.release(values[used]);
    }
  }
}

}  // namespace

Chain plan_chain(const Gpu& gpu, const std::vector<ChainStep>& steps, const Extents& alignments) {
  Device& device = Device::get(gpu.device);
  const Device::Scope scope(device);
  Target target = device.target();
  target.allows_tf32 = gpu.allows_tf32;
  Routine routine(device, target, [&](Recipe& recipe) { plan_steps(recipe, steps, alignments); });
  Routine::load(device, {&routine});
  return [&device, routine = std::move(routine)](Pointers addresses, void* given) {
    const Device::Scope scope(device);
    auto* const stream = static_cast<CUstream>(given);
    const auto give_back = [&device, stream](void* memory) { device.give_back(memory, stream); };
    const Index bytes = routine.scratch_bytes();
    const std::unique_ptr<void, decltype(give_back)> scratch(
        bytes == 0 ? nullptr : device.take(bytes, stream, "the intermediates of einsum"),
        give_back);
    routine.run({addresses, static_cast<std::byte*>(scratch.get())}, stream);
  };
}

Block allocate(const Gpu& gpu, Index bytes, std::string_view purpose) {
  if (gpu.allocate) return gpu.allocate(bytes);
  const Device& device = Device::get(gpu.device);
  const Device::Scope scope(device);
  // Its owner may have used it on any stream, and the one that it came from may be gone.
  return device.own(
      static_cast<std::byte*>(device.take(bytes, static_cast<CUstream>(gpu.stream), purpose)),
      [&device](std::byte* memory) {
        EINLOOM_CUDA_SYMBOL(Driver, cuCtxSynchronize)();
        device.give_back(memory, nullptr);
      });
}

void finish(const Gpu& gpu) {
  const Device::Scope scope(Device::get(gpu.device));
  EINLOOM_DRIVER(cuStreamSynchronize, static_cast<CUstream>(gpu.stream));
}

}  // namespace einloom::cuda
