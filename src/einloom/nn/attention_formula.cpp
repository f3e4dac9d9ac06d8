#include "einloom/nn/attention_formula.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "einloom/base/fail.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/named_einsum.h"
#include "einloom/ops/random.h"
#include "einloom/ops/reductions.h"
#include "einloom/prim/contract.h"
#include "einloom/prim/input.h"

namespace einloom::layers {
namespace {

constexpr std::string_view kName = "attention";
// No two int32 numbers are this far apart.
constexpr Index kUnbounded = Index{1} << 32;

void expect_without(std::string_view what, const Tensor& x, const Dimension& dim) {
  if (x.shape().contains(dim.name)) {
    fail(R"(attention: {} {} must not have dimension "{}")", what, to_string(x), dim.name);
  }
}

const Dimension& dimension_of(std::string_view what, const Tensor& x, const DimensionRef& dim) {
  if (!x.shape().contains(dim.name)) {
    fail(R"(attention: {} {} must have dimension "{}")", what, to_string(x), dim.name);
  }
  return x.shape().get_dim_by_name(dim);
}

void expect_float(std::string_view what, const Tensor& x) {
  if (!is_float(x.dtype())) {
    fail<TypeError>("attention: {} must have a float type, not {}", what, name_of(x.dtype()));
  }
}

Shape mixed_shape(const Shape& shape, const HeadMixing& mixing, const AttentionFormula& formula) {
  const Shape summed = mixing.summed_dims.within(kName, shape);
  if (mixing.matrices.empty() && summed.ndims() > 0) {
    fail("attention: a mixing of {} has no matrix", to_string(summed));
  }
  if (summed.contains(formula.memory_length.name) ||
      (formula.length && summed.contains(formula.length->name))) {
    fail("attention: a mixing sums over heads, not over a length as in {}", to_string(summed));
  }
  Shape all = shape;
  for (const Tensor& matrix : mixing.matrices) {
    expect_float("a mixing matrix", matrix);
    for (const Dimension& dim : summed) dimension_of("the mixing matrix", matrix, dim);
    all = merge(kName, all, matrix.shape());
  }
  // The memory's length stays last, for the sake of the softmax.
  const Shape memory{formula.memory_length};
  return all - summed - memory + memory;
}

std::vector<AttentionBand> make_bands(const AttentionFormula& formula,
                                      const AttentionOptions& options) {
  const Mesh mesh = formula.q.mesh();
  const auto integers = [&](std::string_view what, const Tensor& x,
                            const std::optional<Dimension>& absent) {
    if (!is_integer(x.dtype())) {
      fail<TypeError>("attention: {} must have an integer type, not {}", what, name_of(x.dtype()));
    }
    expect_within(kName, x.shape(), formula.logits);
    if (absent) expect_without(what, x, *absent);
    return to_int32(x);
  };
  const auto of_query = [&](std::string_view what, const Tensor& x) {
    return integers(what, x, formula.memory_length);
  };
  const auto of_memory = [&](std::string_view what, const Tensor& x) {
    return integers(what, x, formula.length);
  };

  Tensor i = formula.length ? range(mesh, *formula.length) : zeros(mesh, {}, DType::Int32);
  if (options.query_offset) i = i + of_query("query_offset", *options.query_offset);
  const Tensor j = range(mesh, formula.memory_length);

  std::vector<AttentionBand> bands;
  if (options.causal) bands.push_back({i, j, -kUnbounded, 0});
  if (options.query_sequence_id && options.memory_sequence_id) {
    bands.push_back({of_query("query_sequence_id", *options.query_sequence_id),
                     of_memory("memory_sequence_id", *options.memory_sequence_id), 0, 0});
  } else if (options.query_sequence_id || options.memory_sequence_id) {
    fail("attention: give both query_sequence_id and memory_sequence_id, or neither");
  }
  if (options.window) {
    const auto [low, high] = *options.window;
    if (low > high) fail("attention: the window from {} to {} is empty", low, high);
    bands.push_back(
        {options.query_position ? of_query("query_position", *options.query_position) : i,
         options.memory_position ? of_memory("memory_position", *options.memory_position) : j,
         std::clamp(low, -kUnbounded, kUnbounded), std::clamp(high, -kUnbounded, kUnbounded)});
  }
  return bands;
}

Tensor mix(const Tensor& x, const std::vector<Tensor>& matrices, const Shape& shape) {
  if (matrices.empty()) return x;
  std::vector<Tensor> terms;
  for (const Tensor& matrix : matrices) {
    const Shape known = merge(kName, x.shape(), matrix.shape());
    terms.push_back(contract_network({x, matrix}, shape - (shape - known), x.dtype()));
  }
  return add_n(terms);
}

Tensor dropout_keeps(const AttentionFormula& formula, const Tensor& key) {
  const Tensor draw = cast(prim::iota(key.mesh(), formula.dropout_shape), DType::UInt64);
  return prim::map(ScalarFunction::Uniform, {key, draw}, DType::Float32) >= formula.dropout_rate;
}

Tensor attention_weights(const AttentionFormula& formula) {
  const InternalScope scope(formula.q.graph());
  const DType wide = accumulator_type(formula.q.dtype());
  Tensor logits = prim::contract(formula.q, formula.k, formula.products, wide);
  if (formula.scale != 1) logits = logits * formula.scale;
  logits = mix(logits, formula.logits_mixing, formula.logits);
  if (formula.bias) logits = logits + cast(*formula.bias, wide);
  for (const auto& [query, memory, low, high] : formula.bands) {
    const Tensor from = cast(query, DType::Int64);
    const Tensor to = cast(memory, DType::Int64);
    const Tensor sees = logical_and(to >= from + low, to <= from + high);
    logits = where(sees, logits, -std::numeric_limits<double>::infinity());
  }
  Tensor weights =
      mix(softmax(logits, formula.memory_length), formula.weights_mixing, formula.weights);
  if (formula.dropout_key) {
    weights = where(dropout_keeps(formula, *formula.dropout_key),
                    weights * (1 / (1 - formula.dropout_rate)), 0);
  }
  return cast(weights, formula.v.dtype());
}

}  // namespace

AttentionFormula make_formula(const Tensor& q, const Tensor& k, const Tensor& v,
                              const AttentionOptions& options) {
  expect_float("the queries", q);
  expect_float("the keys", k);
  expect_float("the values", v);
  const DType dtype = prim::common_type({q, k, v});
  AttentionFormula formula({.scale = options.scale, .dropout_rate = options.dropout_rate},
                           cast(q, dtype), cast(k, dtype), cast(v, dtype));
  formula.bias = options.bias;
  formula.logits_mixing = options.logits_mixing.matrices;
  formula.weights_mixing = options.weights_mixing.matrices;
  if (!std::isfinite(options.scale)) fail("attention: the scale is {}", options.scale);

  formula.memory_length = dimension_of("the keys", k, options.memory_length_dim);
  dimension_of("the values", v, formula.memory_length);
  expect_without("the queries", q, formula.memory_length);
  if (q.shape().contains(options.length_dim.name)) {
    formula.length = q.shape().get_dim_by_name(options.length_dim);
    expect_without("the keys", k, *formula.length);
    expect_without("the values", v, *formula.length);
  }
  formula.key =
      dimension_of("the keys", k, options.key_dim.value_or(k.shape()[k.shape().ndims() - 1]));
  dimension_of("the queries", q, formula.key);

  const Shape memory{formula.memory_length};
  formula.products = merge(kName, q.shape(), k.shape()) - Shape{formula.key} - memory + memory;
  formula.logits = mixed_shape(formula.products, options.logits_mixing, formula);
  formula.weights = mixed_shape(formula.logits, options.weights_mixing, formula);
  formula.result = merge(kName, formula.weights, v.shape()) - memory;
  if (options.bias) {
    expect_float("the bias", *options.bias);
    expect_within(kName, options.bias->shape(), formula.logits);
  }
  formula.bands = make_bands(formula, options);

  if (std::isnan(options.dropout_rate) || options.dropout_rate < 0 || options.dropout_rate >= 1) {
    fail("attention: dropout_rate is {}, but must be at least 0 and below 1", options.dropout_rate);
  }
  if (options.dropout_rate > 0) {
    formula.dropout_shape =
        formula.weights - options.dropout_broadcast_dims.within(kName, formula.weights);
    formula.dropout_key = next_random_key(q.mesh());
  }
  return formula;
}

Tensor compose(const AttentionFormula& formula) {
  return prim::contract(attention_weights(formula), formula.v, formula.result, formula.v.dtype());
}

}  // namespace einloom::layers
