#include "einloom/ops/reductions.h"

#include <algorithm>
#include <limits>

#include "einloom/base/fail.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/exponentials.h"
#include "einloom/ops/selection.h"
#include "einloom/ops/slicing.h"
#include "einloom/prim/alias.h"
#include "einloom/prim/reduce.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

// From this length on, searching a row while it is in the cache beats two reductions of them all.
constexpr Index kLongRow = 512;

Tensor reduce(std::string_view operation, const Tensor& x, const ReduceOptions& options,
              Combiner combiner) {
  return prim::reduce(x, options.result_shape(operation, x.shape()), combiner);
}

}  // namespace

Exponentials exponentials(std::string_view operation, const Tensor& x, const DimensionRefs& dims,
                          const std::optional<Operand>& extra_logit) {
  const Shape kept = x.shape() - dims.within(operation, x.shape());
  const Tensor wide = widen(x);
  Tensor largest =
      prim::reduce(stop_gradient(widen(x)), kept, Combiner::Max);  // No wide copy is stored.
  std::optional<Operand> extra = extra_logit;
  if (extra) {
    if (const Tensor* tensor = extra->tensor()) {
      expect_within(operation, tensor->shape(), kept);
      extra = stop_gradient(cast(*tensor, wide.dtype()));
    }
    largest = maximum(largest, *extra);
  }
  const Tensor peak = where(is_finite(largest), largest, 0);
  const Tensor shifted = wide - peak;
  const Tensor terms = exp(shifted);
  Tensor sum = prim::reduce(terms, kept);
  if (extra) sum = sum + exp(*extra - peak);
  const Tensor is_void = equal(sum, 0);
  return {peak, shifted, terms, is_void, where(is_void, 1, sum)};
}

Shape ReduceOptions::result_shape(std::string_view operation, const Shape& shape) const {
  if (!reduced_dim) return output_shape ? output_shape->within(operation, shape) : Shape();
  Shape rest = shape - reduced_dim->within(operation, shape);
  if (!output_shape) return rest;
  Shape wanted = output_shape->within(operation, shape);
  if (!std::ranges::is_permutation(wanted, rest)) {
    fail("{}: the reduced dimensions leave {}, but the output shape is {}", operation,
         to_string(rest), to_string(wanted));
  }
  return wanted;
}

Tensor reduce_sum(const Tensor& x, const ReduceOptions& options) {
  return reduce("reduce_sum", x.dtype() == DType::Bool ? to_int32(x) : x, options, Combiner::Sum);
}

Tensor reduce_mean(const Tensor& x, const ReduceOptions& options) {
  const Tensor sum = reduce("reduce_mean", widen(x), options, Combiner::Sum);
  return narrow_like(sum / (x.shape() - sum.shape()).size(), x);
}

Tensor reduce_max(const Tensor& x, const ReduceOptions& options) {
  return reduce("reduce_max", x, options, Combiner::Max);
}

Tensor reduce_min(const Tensor& x, const ReduceOptions& options) {
  return reduce("reduce_min", x, options, Combiner::Min);
}

Tensor reduce_all(const Tensor& x, const ReduceOptions& options) {
  return reduce("reduce_all", cast(x, DType::Bool), options, Combiner::Min);
}

Tensor reduce_any(const Tensor& x, const ReduceOptions& options) {
  return reduce("reduce_any", cast(x, DType::Bool), options, Combiner::Max);
}

std::pair<Tensor, Tensor> top_1(const Tensor& x, const DimensionRef& reduced_dim) {
  const Dimension& dim = x.shape().get_dim_by_name(reduced_dim);
  if (dim.size == 0 || dim.size > std::numeric_limits<std::int32_t>::max()) {
    fail(R"(argmax: dimension "{}" has size {}; it must be from 1 to 2^31 - 1)", dim.name,
         dim.size);
  }
  const Tensor largest = reduce_max(x, {.reduced_dim = dim});
  if (dim == x.shape().dims().back() && dim.size >= kLongRow) {
    const Dimension best{x.shape().unused_name("_best"), 1};
    const auto [values, positions] = top_k(x, dim, best);
    // The search has the value too. The reduction runs only for a gradient, which ties share.
    const auto rule = [](const Backward& backward) -> std::vector<Gradient> {
      return {{}, backward.upstream()};
    };
    return {prim::alias({reduce_first(values, best)}, {largest}, rule)[0],
            reduce_first(positions, best)};
  }
  Tensor is_largest = equal(x, largest);
  if (is_float(x.dtype())) is_largest = logical_or(is_largest, is_nan(x));
  return {largest,
          reduce_min(where(is_largest, range(x.mesh(), dim), dim.size), {.reduced_dim = dim})};
}

Tensor argmax(const Tensor& x, const DimensionRef& reduced_dim) {
  return top_1(x, reduced_dim).second;
}

Tensor reduce_logsumexp(const Tensor& x, const DimensionRefs& reduced_dim,
                        const std::optional<Operand>& extra_logit) {
  const Exponentials row = exponentials("reduce_logsumexp", x, reduced_dim, extra_logit);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return narrow_like(where(row.is_void, -kInfinity, log(row.sum) + row.peak), x);
}

Tensor log_softmax(const Tensor& x, const DimensionRefs& reduced_dim,
                   const std::optional<Operand>& extra_logit) {
  const Exponentials row = exponentials("log_softmax", x, reduced_dim, extra_logit);
  return narrow_like(row.shifted - log(row.sum), x);
}

Tensor softmax(const Tensor& x, const DimensionRefs& reduced_dim,
               const std::optional<Operand>& extra_logit) {
  const Exponentials row = exponentials("softmax", x, reduced_dim, extra_logit);
  return narrow_like(row.terms * reciprocal(row.sum), x);
}

}  // namespace einloom
