#include "einloom/nn/transformer/positions.h"

#include <cmath>

#include "einloom/base/fail.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/slicing.h"

namespace einloom::transformer {

Tensor relative_position_bucket(const Tensor& relative_position, bool bidirectional,
                                Index num_buckets, Index max_distance) {
  const Index count = bidirectional ? num_buckets / 2 : num_buckets;
  const Index exact = count / 2;
  if (exact < 1 || exact >= max_distance) {
    fail("{} {} buckets don't suit a maximum distance of {}", num_buckets,
         bidirectional ? "two-sided" : "one-sided", max_distance);
  }
  const Tensor r = cast(relative_position, DType::Float64);
  const Tensor n = bidirectional ? abs(r) : maximum(-r, 0);
  // The logarithm is sometimes a whole number, which rounding must not push into the bucket below.
  constexpr double kSlack = 1e-9;
  const double per_log = (count - exact) / std::log(static_cast<double>(max_distance) / exact);
  const Tensor far = minimum(exact + floor(log(n / exact) * per_log + kSlack), count - 1);
  const Tensor bucket = where(n < exact, n, far);
  return to_int32(bidirectional ? where(r > 0, bucket + count, bucket) : bucket);
}

Tensor rotary_embedding(const Tensor& x, const Tensor& position, const DimensionRef& dim,
                        double base) {
  const auto& [name, size] = x.shape().get_dim_by_name(dim);
  if (size % 2 != 0 || !(base > 0) || std::isinf(base)) {
    fail(R"(rotary positions need a positive base and an even size, not {} and "{}:{}")", base,
         name, size);
  }
  // In float32, the angles of late positions would lose most of their digits.
  const Tensor frequency =
      exp(range(x.mesh(), {name, size / 2}, DType::Float64) * (-2 * std::log(base) / size));
  const Tensor angle = cast(position, DType::Float64) * frequency;
  const std::vector<Tensor> halves = split(widen(x), name, 2);
  const Tensor cosine = cast(cos(angle), halves[0].dtype());
  const Tensor sine = cast(sin(angle), halves[0].dtype());
  return concat({narrow_like(halves[0] * cosine - halves[1] * sine, x),
                 narrow_like(halves[1] * cosine + halves[0] * sine, x)},
                name);
}

}  // namespace einloom::transformer
