#include "einloom/runtime/check_gradients.h"

#include <algorithm>
#include <cmath>

#include "einloom/base/fail.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/random.h"
#include "einloom/ops/reductions.h"
#include "einloom/ops/reshape.h"
#include "einloom/transform/gradients.h"
#include "einloom/transform/replay.h"

namespace einloom {
namespace {

constexpr int kDirections = 3;

Tensor noise_like(const Tensor& x) {
  return initializers::random_normal()(x.mesh(), x.shape(), x.dtype());
}

Tensor real_dot(const Tensor& a, const Tensor& b, const Mesh& mesh) {
  return replace_mesh(reduce_sum(cast(real(conj(a) * b), DType::Float64)), mesh);
}

}  // namespace

double check_gradients(const Runtime& runtime, const std::vector<Tensor>& ys,
                       const std::vector<Tensor>& xs, const GradientCheckOptions& options) {
  if (ys.empty() || xs.empty()) fail("check_gradients: ys or xs is empty");
  bool is_double = true;
  for (const std::vector<Tensor>* tensors : {&ys, &xs}) {
    for (const Tensor& x : *tensors) {
      if (!is_inexact(x.dtype()) || is_half(x.dtype())) {
        fail<TypeError>("check_gradients: {} is {}; it must be at least float32", to_string(x),
                        name_of(x.dtype()));
      }
      is_double &= real_type(x.dtype()) == DType::Float64;
    }
  }
  const double step = options.step.value_or(is_double ? 1e-6 : 3e-3);
  const double tolerance = options.tolerance.value_or(is_double ? 1e-5 : 1e-2);
  const Mesh mesh = ys[0].mesh();
  const RandomScope random(named_random_key(mesh, "check_gradients"));
  std::vector<Gradient> weights;
  weights.reserve(ys.size());
  for (const Tensor& y : ys) weights.emplace_back(noise_like(y));

  double worst = 0;
  for (const Tensor& x : xs) {
    const Gradient slope = gradients(ys, {x}, weights)[0];
    std::vector<Tensor> outputs;
    for (int trial = 0; trial < kDirections; ++trial) {
      const Tensor direction = noise_like(x);
      const auto above = replay(mesh.graph(), ids_of(ys), {{x.id(), x + step * direction}});
      const auto below = replay(mesh.graph(), ids_of(ys), {{x.id(), x - step * direction}});
      std::vector<Tensor> changes;
      changes.reserve(ys.size());
      for (std::size_t i = 0; i < ys.size(); ++i) {
        changes.push_back(real_dot(weights[i].value_or(ys[i]), above[i] - below[i], mesh));
      }
      outputs.push_back(add_n(changes) / (2 * step));
      outputs.push_back(real_dot(slope.value_or(0 * direction), direction, mesh));
    }
    const std::vector<Array> values = runtime.run(outputs, options.feeds);
    double gap = 0;
    double scale = std::numeric_limits<double>::min();
    for (int trial = 0; trial < kDirections; ++trial) {
      const auto measured = values[2 * trial].item<double>();
      const auto predicted = values[2 * trial + 1].item<double>();
      gap += std::abs(measured - predicted);
      scale += std::max(std::abs(measured), std::abs(predicted));
    }
    if (!(gap / scale <= tolerance)) {
      fail("check_gradients: the gradient of {} is off by {:.3g} of its size; the tolerance is {}",
           to_string(x), gap / scale, tolerance);
    }
    worst = std::max(worst, gap / scale);
  }
  return worst;
}

}  // namespace einloom
