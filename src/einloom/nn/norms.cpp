#include "einloom/nn/norms.h"

#include "einloom/base/fail.h"
#include "einloom/nn/weights.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/reductions.h"
#include "einloom/prim/alias.h"

namespace einloom::layers {
namespace {

Tensor widened(std::string_view operation, const Tensor& x, double epsilon) {
  if (!is_float(x.dtype())) fail_for_type(operation, x);
  if (!(epsilon >= 0)) fail("{}: epsilon is {}, but must be at least 0", operation, epsilon);
  return widen(x);
}

Tensor filled(const Tensor& wide, const std::string& name, const Shape& shape, double value,
              bool trainable = true) {
  return get_variable(wide.mesh(), name, shape,
                      {.dtype = wide.dtype(),
                       .initializer = initializers::constant(value),
                       .trainable = trainable});
}

Tensor mean_square(const Tensor& x, const Shape& dims) {
  return reduce_mean(square(x), {.reduced_dim = dims});
}

struct Centring {
  Tensor mean;
  Tensor bias;
};

// (x - mean) · inverse_rms · scale + bias. Its gradient needs only x and a number or two for each
// row, where the chain rule would keep more tensors of x's size. Each loop widens and centres x
// anew, so no copy is stored.
Tensor normalize(const Tensor& x, const Tensor& inverse_rms, const Tensor& scale,
                 const std::optional<Centring>& centring = {}) {
  const auto rule = [centres = centring.has_value()](const Backward& backward) {
    const Tensor& input = backward.operands[1];
    const Tensor& inverse = backward.operands[2];
    const Tensor& gain = backward.operands[3];
    const auto slope = [&] { return widen(backward.upstream()); };
    const auto unit = [&] {
      return (centres ? widen(input) - backward.operands[4] : widen(input)) * inverse;
    };
    const Shape averaged = input.shape() - inverse.shape();
    const auto row_sum = [&](const Tensor& terms) {
      return reduce_sum(terms, {.reduced_dim = averaged});
    };
    const auto row_mean = [&](const Tensor& terms) { return row_sum(terms) / averaged.size(); };
    if (centres && gain.shape() == inverse.shape()) {
      // A batch norm: the sums that x needs are the gradients of the scale and the bias.
      const Tensor wide = slope();
      const Tensor along = row_sum(wide * unit());
      const Tensor level = row_sum(wide);
      const Tensor rest = slope() - level / averaged.size() - unit() * (along / averaged.size());
      return std::vector<Gradient>{{}, rest * (inverse * gain), {}, along, {}, level};
    }
    const Tensor scaled = slope() * gain;
    const Tensor along = row_mean(scaled * unit());
    const Tensor level = centres ? slope() * gain - row_mean(scaled) : slope() * gain;
    std::vector<Gradient> slopes{{}, (level - unit() * along) * inverse, {}, slope() * unit()};
    if (centres) slopes.insert(slopes.end(), {Gradient(), slope()});
    return slopes;
  };
  if (!centring) {
    const Tensor y = widen(x) * inverse_rms * scale;
    return prim::alias({narrow_like(y, x)}, {x, inverse_rms, scale}, rule)[0];
  }
  const auto& [mean, bias] = *centring;
  const Tensor y = (widen(x) - mean) * inverse_rms * scale + bias;
  return prim::alias({narrow_like(y, x)}, {x, inverse_rms, scale, mean, bias}, rule)[0];
}

}  // namespace

Tensor rms_norm(const Tensor& x, const DimensionRef& dim, const NormOptions& options) {
  const Tensor wide = widened("rms_norm", x, options.epsilon);
  const Shape dims{x.shape().get_dim_by_name(dim)};
  const VariableScope scope(x.graph(), options.name, "rms_norm");
  const Tensor scale = filled(wide, "scale", dims, 1);
  return normalize(x, rsqrt(mean_square(wide, dims) + options.epsilon), scale);
}

Tensor layer_norm(const Tensor& x, const DimensionRef& dim, const NormOptions& options) {
  const Tensor wide = widened("layer_norm", x, options.epsilon);
  const Shape dims{x.shape().get_dim_by_name(dim)};
  const VariableScope scope(x.graph(), options.name, "layer_prepostprocess");
  const Tensor scale = filled(wide, "layer_norm/layer_norm_scale", dims, 1);
  const Tensor bias = filled(wide, "layer_norm/layer_norm_bias", dims, 0);
  const Tensor mean = reduce_mean(wide, {.reduced_dim = dims});
  const Tensor inverse_rms = rsqrt(mean_square(widen(x) - mean, dims) + options.epsilon);
  return normalize(x, inverse_rms, scale, Centring{mean, bias});
}

BatchNormResult batch_norm(const Tensor& x, bool is_training, double momentum,
                           const BatchNormOptions& options) {
  const Tensor wide = widened("batch_norm", x, options.epsilon);
  if (!(momentum >= 0) || momentum > 1) {
    fail("batch_norm: momentum is {}, but must be from 0 to 1", momentum);
  }
  const int rank = x.shape().ndims();
  const int begin = options.dims_idx_start + (options.dims_idx_start < 0 ? rank : 0);
  const int end = options.dims_idx_end + (options.dims_idx_end < 0 ? rank : 0);
  if (begin < 0 || begin >= end || end > rank) {
    fail("batch_norm: {} has no axes from {} up to {}", to_string(x), options.dims_idx_start,
         options.dims_idx_end);
  }
  const Shape averaged(std::vector(x.shape().begin() + begin, x.shape().begin() + end));
  const Shape channels = x.shape() - averaged;

  const VariableScope scope(x.graph(), options.name, "batch_norm");
  const Tensor scale = filled(wide, "batch_norm_scale", channels, options.init_zero ? 0 : 1);
  const Tensor bias = filled(wide, "batch_norm_bias", channels, 0);
  const Tensor moving_mean = filled(wide, "bn_moving_mean", channels, 0, false);
  const Tensor moving_variance = filled(wide, "bn_moving_variance", channels, 1, false);

  if (!is_training) {
    const Tensor factor = rsqrt(moving_variance + options.epsilon) * scale;
    return {narrow_like((wide - moving_mean) * factor + bias, x)};
  }
  const Tensor mean = reduce_mean(wide, {.reduced_dim = averaged});
  const Tensor variance = mean_square(widen(x) - mean, averaged);
  return {normalize(x, rsqrt(variance + options.epsilon), scale, Centring{mean, bias}),
          {assign(moving_mean, momentum * moving_mean + (1 - momentum) * mean),
           assign(moving_variance, momentum * moving_variance + (1 - momentum) * variance)}};
}

}  // namespace einloom::layers
