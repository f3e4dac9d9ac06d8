#pragma once

// Planning needs no GPU: it turns an instruction into a recipe, which is plain data.

#include <utility>

#include "einloom/backend/cuda/plan/launch.h"
#include "einloom/base/memory.h"
#include "einloom/program/best_fit.h"

namespace einloom::cuda {

/// What planning knows about a GPU. The defaults are an H100's.
struct Target {
  int multiprocessors = 132;
  int shared_bytes = 227 << 10;  ///< The most that a block may ask for.
  bool allows_tf32 = false;
  /// Without cuBLASLt or cuDNN, generated kernels do their work.
  bool uses_cublas = true;
  bool uses_cudnn = true;
};

/// Launches that run one after another, and the scratch memory between them.
class Recipe {
 public:
  explicit Recipe(const Target& target) : target(target) {}

  /// It lasts until it is released, or to the end.
  Place scratch(Index bytes) {
    bytes = round_up(std::max<Index>(bytes, 1), Place::kFullAlignment);
    return {Place::kScratch, taken_.emplace(room_.take(bytes), bytes).first->first};
  }
  void release(Place place) {
    room_.give_back(place.offset, taken_.extract(place.offset).mapped());
  }
  /// Releases all that `plan` takes.
  template <class Plan>
  void with_temporaries(const Plan& plan) {
    std::map<Index, Index> earlier = std::exchange(taken_, {});
    plan();
    for (const auto& [offset, bytes] : std::exchange(taken_, std::move(earlier)))
      room_.give_back(offset, bytes);
  }
  /// A scratch array that is dense along `loops`.
  Operand scratch(DType dtype, const Extents& extents, const Loops& loops) {
    return {dtype, dense_strides(extents, loops), scratch(byte_count(dtype, pick(extents, loops)))};
  }
  Index scratch_bytes() const { return room_.end(); }

  Target target;
  std::vector<Launch> launches;

 private:
  BestFit room_;
  std::map<Index, Index> taken_;  // The bytes at each offset.
};

}  // namespace einloom::cuda
