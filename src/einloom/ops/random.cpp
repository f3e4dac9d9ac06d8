#include "einloom/ops/random.h"

#include <cmath>
#include <numbers>

#include "einloom/base/fail.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/reductions.h"
#include "einloom/ops/reshape.h"
#include "einloom/prim/input.h"

namespace einloom {
namespace {

Tensor number(const Mesh& mesh, prim::RuntimeNumber which) {
  return prim::input(mesh, which, {}, DType::UInt64);
}

Tensor hash(const Tensor& key, const Operand& counter) {
  return prim::apply(ScalarFunction::Hash, {key, counter});
}

// In the open interval (0, 1).
Tensor unit_uniform(const Mesh& mesh, const Shape& shape, DType dtype) {
  const Tensor position = cast(prim::iota(mesh, shape), DType::UInt64);
  return prim::map(ScalarFunction::Uniform, {next_random_key(mesh), position}, dtype);
}

// The central `mass` of a normal distribution, by its inverse distribution function.
Tensor normal(std::string_view operation, const Mesh& mesh, const Shape& shape,
              const NormalOptions& options, double mass) {
  if (!is_float(options.dtype)) {
    fail<TypeError>("{}: the type must be a float type, not {}", operation, name_of(options.dtype));
  }
  if (!(options.stddev >= 0))
    fail("{}: stddev is {}, but can't be negative", operation, options.stddev);
  const Tensor centred = 2 * unit_uniform(mesh, shape, accumulator_type(options.dtype)) - 1;
  const Tensor spread = erfinv(centred * mass) * (std::numbers::sqrt2 * options.stddev);
  return cast(spread + options.mean, options.dtype);
}

// The largest number of a float type that is below `bound`.
double just_below(double bound, DType dtype) {
  double gap = std::max(std::abs(bound) * 0x1p-53, std::numeric_limits<double>::denorm_min());
  const auto rounded = [&] { return Scalar(bound - gap).rounded_to(dtype).as<double>(); };
  while (rounded() >= bound) gap *= 2;
  return rounded();
}

// Bounds that don't suit the type would silently pile the values up at one end.
void expect_range(const UniformOptions& options, DType computed_in) {
  // A float64 draw has 52 bits, which then reach every integer of the range.
  constexpr double kLargestInteger = 0x1p51;
  const auto [minval, maxval, dtype] = options;
  const auto rounded = [](double number, DType type) {
    return Scalar(number).rounded_to(type).as<double>();
  };
  if (!(minval <= maxval) || !std::isfinite(rounded(maxval - minval, computed_in))) {
    fail("random_uniform: {} to {} is not a finite range in {}", minval, maxval, name_of(dtype));
  }
  const bool is_whole = is_integer(dtype);
  for (const double end : {minval, is_whole ? std::max(maxval - 1, minval) : maxval}) {
    if (is_whole && std::abs(end) > kLargestInteger) {
      fail("random_uniform: integers must be within 2^51 of 0, but {} is not", end);
    }
    if (is_whole ? rounded(end, dtype) != end : !std::isfinite(rounded(end, dtype))) {
      fail("random_uniform: {} can't hold the range from {} to {}", name_of(dtype), minval, maxval);
    }
  }
}

}  // namespace

Tensor random_uniform(const Mesh& mesh, const Shape& shape, const UniformOptions& options) {
  const auto [minval, maxval, dtype] = options;
  if (!is_float(dtype) && !is_integer(dtype)) {
    fail<TypeError>("random_uniform: the type must be a float or integer type, not {}",
                    name_of(dtype));
  }
  const DType wide = is_float(dtype) ? accumulator_type(dtype) : DType::Float64;
  expect_range(options, wide);
  const Tensor value = unit_uniform(mesh, shape, wide) * (maxval - minval) + minval;
  // Rounding could otherwise reach maxval itself.
  const double largest = std::max(minval, just_below(maxval, is_float(dtype) ? dtype : wide));
  const Tensor bounded = minimum(value, largest);
  return cast(is_float(dtype) ? bounded : floor(bounded), dtype);
}

Tensor random_normal(const Mesh& mesh, const Shape& shape, const NormalOptions& options) {
  return normal("random_normal", mesh, shape, options, 1);
}

Tensor truncated_normal(const Mesh& mesh, const Shape& shape, const NormalOptions& options) {
  return normal("truncated_normal", mesh, shape, options, std::erf(std::numbers::sqrt2));
}

Tensor dropout(const Tensor& x, bool is_training, const DropoutOptions& options) {
  const auto& [keep_prob, rate, noise_shape] = options;
  if (keep_prob.has_value() == rate.has_value()) {
    fail("dropout: give exactly one of keep_prob and rate");
  }
  const double given = keep_prob.value_or(rate.value_or(0));
  if (std::isnan(given) || given < 0 || given > 1) {
    fail("dropout: {} is {}, but must be from 0 to 1", rate ? "rate" : "keep_prob", given);
  }
  const Shape shape = noise_shape ? noise_shape->within("dropout", x.shape()) : x.shape();
  const double keep = rate ? 1 - given : given;
  if (!is_training || keep == 1) return x;
  const Tensor is_kept = unit_uniform(x.mesh(), shape, DType::Float32) < keep;
  const bool scales = is_inexact(x.dtype()) && keep > 0;
  const Tensor kept = scales ? narrow_like(widen(x) * (1 / keep), x) : x;
  return transpose(where(is_kept, kept, false), x.shape());
}

Tensor sample_with_temperature(const Tensor& logits, const DimensionRef& dim, double temperature) {
  if (!std::isfinite(temperature) || temperature < 0) {
    fail("sample_with_temperature: the temperature is {}, but must be finite and not negative",
         temperature);
  }
  if (temperature == 0) return argmax(logits, dim);
  // The largest logit under Gumbel noise is a sample of the softmax.
  const Tensor wide = widen(logits);
  const Tensor uniform = unit_uniform(logits.mesh(), logits.shape(), real_type(wide.dtype()));
  return argmax(wide - temperature * log(-log(uniform)), dim);
}

Tensor next_random_key(const Mesh& mesh) {
  RandomSource& source = mesh.graph().data().random;
  const Tensor key = source.key ? replace_mesh(Tensor(mesh.graph(), *source.key), mesh)
                                : hash(number(mesh, prim::RuntimeNumber::Seed),
                                       number(mesh, prim::RuntimeNumber::Step));
  return hash(key, source.next_stream++);
}

Tensor named_random_key(const Mesh& mesh, std::string_view name) {
  // FNV-1a. The top bit keeps these counters apart from the steps.
  std::uint64_t digest = 0xcbf29ce484222325;
  for (const unsigned char byte : name) digest = (digest ^ byte) * 0x100000001b3;
  return hash(number(mesh, prim::RuntimeNumber::Seed), digest | (std::uint64_t{1} << 63));
}

RandomScope::RandomScope(const Tensor& key)
    : graph_(key.graph()), outer_(std::exchange(graph_.data().random, {key.id()})) {}

RandomScope::~RandomScope() { graph_.data().random = outer_; }

}  // namespace einloom
