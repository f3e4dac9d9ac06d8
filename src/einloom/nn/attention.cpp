// Chooses between the fused primitive and the composition, and differentiates the primitive.

#include "einloom/nn/attention.h"

#include <algorithm>

#include "einloom/nn/attention_formula.h"
#include "einloom/prim/alias.h"
#include "einloom/prim/attention.h"
#include "einloom/prim/map.h"
#include "einloom/prim/view.h"
#include "einloom/transform/gradients.h"

namespace einloom::layers {
namespace {

using Pass = prim::AttentionSpec::Pass;

// Kernels fill their vectors with queries. Fewer than this, as in decoding, have few logits anyway.
constexpr Index kFewestFusedQueries = 8;

Shape common(const Shape& a, const Shape& b) { return a - (a - b); }

// The dimensions of a call, by what the primitive does with them.
struct Roles {
  Roles(const AttentionForm& form, const Dimension& length_dim)
      : length{length_dim},
        memory{form.memory_length},
        key{form.key},
        value(form.result - form.weights),
        batch(common(common(form.products, form.logits), form.weights) - length - memory),
        key_heads(form.products - batch - length - memory),
        softmax_heads(form.logits - batch - length - memory),
        value_heads(form.weights - batch - length - memory) {}

  Shape length;
  Shape memory;
  Shape key;
  Shape value;
  Shape batch;
  Shape key_heads;
  Shape softmax_heads;
  Shape value_heads;
};

bool can_fuse(const AttentionFormula& formula, const Roles& roles) {
  const auto is_within = [](const Tensor& x, const Shape& shape) {
    return (x.shape() - shape).ndims() == 0;
  };
  const auto is_static = [&](const std::vector<Tensor>& matrices, const Shape& from,
                             const Shape& to) {
    return matrices.empty() || (matrices.size() == 1 && common(from, to).ndims() == 0 &&
                                is_within(matrices[0], roles.batch + from + to));
  };
  const auto is_same_for_all_heads = [&](const AttentionBand& band) {
    return is_within(band.query, roles.batch + roles.length) &&
           is_within(band.memory, roles.batch + roles.memory);
  };
  return formula.q.dtype() != DType::Float64 && roles.length.size() >= kFewestFusedQueries &&
         roles.value.ndims() == 1 && formula.key.size > 0 && roles.key_heads.size() > 0 &&
         is_static(formula.logits_mixing, roles.key_heads, roles.softmax_heads) &&
         is_static(formula.weights_mixing, roles.softmax_heads, roles.value_heads) &&
         std::ranges::all_of(formula.bands, is_same_for_all_heads);
}

// All that the passes of one call share.
struct Fusion {
  AttentionForm form;
  Roles roles;
  prim::AttentionSpec spec;
  std::vector<Dimension> factors;  // Two may have one name, and different sizes.

  void add_factors(const Shape& dims, int axis) {
    for (const Dimension& dim : dims) {
      if (factor_of(dim) == std::ssize(factors)) {
        factors.push_back(dim);
        spec.axes.push_back(0);
      }
      spec.axes[factor_of(dim)] |= axis;
    }
  }

  int factor_of(const Dimension& dim) const {
    return static_cast<int>(std::ranges::find(factors, dim) - factors.begin());
  }

  IndexMap map_of(const Shape& shape) const {
    IndexMap map;
    for (const Dimension& dim : shape) map.push_back(IndexExpr::of(factor_of(dim)));
    return map;
  }

  // The operands whose gradients a backward pass gives.
  std::vector<int> differentiated(Pass pass) const {
    if (pass == Pass::BiasBackward) return {spec.bias.value_or(0)};
    std::vector<int> operands{0, 1, 2};
    for (const std::optional<int> matrix : {spec.logits_mixing, spec.weights_mixing}) {
      if (matrix) operands.push_back(*matrix);
    }
    return operands;
  }

  // A gradient keeps the dimensions that its operand is broadcast along, to be summed afterwards.
  ResultType gradient_type(int index, const Tensor& operand) const {
    Shape shape = roles.batch + (index < 2 ? roles.key_heads : roles.value_heads);
    if (index == spec.logits_mixing) shape = roles.batch + roles.key_heads + roles.softmax_heads;
    if (index == spec.weights_mixing) shape = roles.batch + roles.softmax_heads + roles.value_heads;
    const Shape extra = index == spec.bias ? Shape() : shape - operand.shape();
    return {extra.ndims() > 0 ? DType::Float32 : operand.dtype(), extra + operand.shape()};
  }

  AttentionFormula formula_of(const std::vector<Tensor>& operands) const {
    AttentionFormula formula(form, operands[0], operands[1], operands[2]);
    if (spec.bias) formula.bias = operands[*spec.bias];
    if (spec.logits_mixing) formula.logits_mixing = {operands[*spec.logits_mixing]};
    if (spec.weights_mixing) formula.weights_mixing = {operands[*spec.weights_mixing]};
    if (spec.dropout_key) formula.dropout_key = operands[*spec.dropout_key];
    for (const auto [query, low, high] : spec.bands) {
      formula.bands.push_back({operands[query], operands[query + 1], low, high});
    }
    return formula;
  }
};

std::vector<Tensor> add_pass(Fusion fusion, Pass pass, const std::vector<Tensor>& operands);

class FusedAttention final : public prim::Attention {
 public:
  explicit FusedAttention(Fusion fusion) : Attention(fusion.spec), fusion_(std::move(fusion)) {}

  std::vector<Gradient> gradients(const Backward& backward) const override {
    if (spec.pass != Pass::Forward) return second_gradients(backward);
    std::vector<Tensor> operands = backward.operands;
    operands.push_back(backward.upstream());
    std::vector<Gradient> slopes(backward.operands.size());
    for (const Pass pass : {Pass::Backward, Pass::BiasBackward}) {
      if (pass == Pass::BiasBackward && !spec.bias) continue;
      const std::vector<int> indices = fusion_.differentiated(pass);
      const std::vector<Tensor> results = add_pass(fusion_, pass, operands);
      for (std::size_t i = 0; i < indices.size(); ++i) slopes[indices[i]] = results[i];
    }
    return slopes;
  }

  // Only where one factor serves keys and values, and nothing is mixed, is a point one product.
  int flops_per_point() const override {
    const bool is_plain = !spec.logits_mixing && !spec.weights_mixing;
    if (!is_plain || fusion_.roles.key != fusion_.roles.value) return 0;
    return spec.pass == Pass::Backward ? 10 : 4;
  }

 private:
  // A backward pass is differentiated as the gradient of the composition.
  std::vector<Gradient> second_gradients(const Backward& backward) const {
    std::vector<Tensor> sources;
    sources.reserve(backward.operands.size());
    for (const Tensor& operand : backward.operands) sources.push_back(prim::alias({operand})[0]);
    std::vector<Tensor> operands = sources;
    const std::vector<int> indices = fusion_.differentiated(spec.pass);
    std::vector<Tensor> varying;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      Tensor& operand = operands[indices[i]];
      operand = prim::broadcast(operand, backward.results[i].shape());
      varying.push_back(operand);
    }
    const std::vector<Gradient> firsts =
        einloom::gradients({compose(fusion_.formula_of(operands))}, varying, {sources.back()});
    std::vector<Tensor> reached;
    std::vector<Gradient> upstream;
    for (std::size_t i = 0; i < firsts.size(); ++i) {
      const Gradient& first = firsts[i];
      if (!first || !backward.result_gradients[i]) continue;
      reached.push_back(*first);
      upstream.push_back(backward.result_gradients[i]);
    }
    return einloom::gradients(reached, sources, upstream);
  }

  Fusion fusion_;
};

std::vector<Tensor> add_pass(Fusion fusion, Pass pass, const std::vector<Tensor>& operands) {
  fusion.spec.pass = pass;
  std::vector<ResultType> results;
  if (pass == Pass::Forward) {
    results.push_back({operands[2].dtype(), fusion.form.result});
  } else {
    for (const int i : fusion.differentiated(pass)) {
      results.push_back(fusion.gradient_type(i, operands[i]));
    }
  }
  Signature signature;
  for (std::size_t i = 0; i < fusion.factors.size(); ++i) {
    const auto& [name, size] = fusion.factors[i];
    const int axis = fusion.spec.axes[i];
    const bool splits = axis == 0 || (axis == prim::kQueryAxis && pass != Pass::Backward);
    const Role role = results[0].shape.contains(name) ? Role::Parallel : Role::Reduced;
    signature.factors.push_back({name, size, splits ? role : Role::Whole});
  }
  for (const Tensor& x : operands) signature.operands.push_back(fusion.map_of(x.shape()));
  for (const ResultType& y : results) signature.results.push_back(fusion.map_of(y.shape));
  return add_node(operands[0].mesh(), std::make_shared<FusedAttention>(std::move(fusion)), operands,
                  std::move(results), std::move(signature));
}

Tensor fuse(const AttentionFormula& formula, const Roles& roles) {
  Fusion fusion{formula, roles, {.scale = formula.scale, .dropout_rate = formula.dropout_rate}};
  fusion.add_factors(roles.batch, 0);
  fusion.add_factors(roles.length, prim::kQueryAxis);
  fusion.add_factors(roles.memory, prim::kMemoryAxis);
  fusion.add_factors(roles.key, prim::kKeyAxis);
  fusion.add_factors(roles.value, prim::kValueAxis);
  fusion.add_factors(roles.key_heads, prim::kKeyHeadAxis);
  fusion.add_factors(roles.softmax_heads, prim::kSoftmaxHeadAxis);
  fusion.add_factors(roles.value_heads, prim::kValueHeadAxis);

  prim::AttentionSpec& spec = fusion.spec;
  std::vector<Tensor> operands{formula.q, formula.k, formula.v};
  const auto append = [&](const Tensor& x) {
    operands.push_back(x);
    return static_cast<int>(operands.size()) - 1;
  };
  if (formula.bias) {
    const InternalScope scope(formula.q.graph());
    const Shape shape = formula.logits - (roles.batch - formula.bias->shape());
    spec.bias = append(prim::broadcast(cast(*formula.bias, DType::Float32), shape));
  }
  for (const Tensor& m : formula.logits_mixing)
    spec.logits_mixing = append(cast(m, DType::Float32));
  for (const Tensor& m : formula.weights_mixing) {
    spec.weights_mixing = append(cast(m, DType::Float32));
  }
  for (const auto& [query, memory, low, high] : formula.bands) {
    spec.bands.push_back({append(query), low, high});
    append(memory);
  }
  if (formula.dropout_key) spec.dropout_key = append(*formula.dropout_key);
  spec.draw_strides.resize(fusion.factors.size());
  const Extents strides = row_major_strides(formula.dropout_shape.to_integer_list());
  for (int axis = 0; axis < formula.dropout_shape.ndims(); ++axis) {
    spec.draw_strides[fusion.factor_of(formula.dropout_shape[axis])] = strides[axis];
  }
  return add_pass(std::move(fusion), Pass::Forward, operands)[0];
}

}  // namespace

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options) {
  const AttentionFormula formula = make_formula(q, k, v, options);
  if (options.fused && formula.length) {
    const Roles roles(formula, *formula.length);
    if (can_fuse(formula, roles)) return fuse(formula, roles);
  }
  return compose(formula);
}

}  // namespace einloom::layers
