#pragma once

// Random tensors have the same bits under every layout, and new ones at each call of a program.

#include <cstdint>
#include <optional>
#include <string_view>

#include "einloom/ir/graph_data.h"
#include "einloom/ir/tensor.h"

namespace einloom {

struct UniformOptions {
  double minval = 0;
  double maxval = 1;
  DType dtype = DType::Float32;
};

struct NormalOptions {
  double mean = 0;
  double stddev = 1;
  DType dtype = DType::Float32;
};

/// From `minval` up to, but without, `maxval`. The type may be an integer type.
Tensor random_uniform(const Mesh& mesh, const Shape& shape, const UniformOptions& options = {});
Tensor random_normal(const Mesh& mesh, const Shape& shape, const NormalOptions& options = {});
/// A normal distribution, cut off at two standard deviations.
Tensor truncated_normal(const Mesh& mesh, const Shape& shape, const NormalOptions& options = {});

struct DropoutOptions {
  // Exactly one of these two.
  std::optional<double> keep_prob;
  std::optional<double> rate;
  /// The dimensions along which elements are dropped independently; by default all.
  std::optional<DimensionRefs> noise_shape;
};

/// While training, zeroes elements at random and divides the rest by `keep_prob`, unless they are
/// integers.
Tensor dropout(const Tensor& x, bool is_training, const DropoutOptions& options);

/// int32 positions along `dim`, drawn from softmax(logits / temperature). At 0 it is the argmax.
Tensor sample_with_temperature(const Tensor& logits, const DimensionRef& dim,
                               double temperature = 1);

/// The uint64 key of the graph's next random stream.
Tensor next_random_key(const Mesh& mesh);

/// A key that depends on the runtime's seed and on `name`, and not on the step.
Tensor named_random_key(const Mesh& mesh, std::string_view name);

/// While one lives, the graph's random operations number their streams afresh under `key`.
class RandomScope {
 public:
  explicit RandomScope(const Tensor& key);
  ~RandomScope();
  RandomScope(const RandomScope&) = delete;
  RandomScope& operator=(const RandomScope&) = delete;

 private:
  Graph graph_;
  RandomSource outer_;
};

}  // namespace einloom
