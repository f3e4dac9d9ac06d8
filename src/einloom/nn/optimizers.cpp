#include "einloom/nn/optimizers.h"

#include <algorithm>
#include <regex>

#include "einloom/base/fail.h"
#include "einloom/ir/graph_data.h"
#include "einloom/nn/settings.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/reductions.h"
#include "einloom/ops/reshape.h"
#include "einloom/transform/gradients.h"

namespace einloom::optimize {
namespace {

constexpr const char* kGlobalStep = "global_step";
constexpr const char* kNextGlobalStep = "next_global_step";

// All optimizers of a graph assign the same tensor, so that one program may have several of them.
std::optional<Update> advance_global_step(const Graph& graph) {
  const GraphData& data = graph.data();
  const auto found = data.variable_by_name.find(kGlobalStep);
  if (found == data.variable_by_name.end()) return {};
  const Tensor step(graph, data.variables[found->second].value);
  for (ValueId id = step.id(); id < data.values.size(); ++id) {
    if (data.values[id].name == kNextGlobalStep) return Update{step, {graph, id}};
  }
  return Update{step, (step + 1).named(kNextGlobalStep)};
}

bool matches(const NamePatterns& patterns, const Tensor& variable) {
  return std::ranges::any_of(patterns, [name = variable.name()](const std::string& pattern) {
    try {
      return std::regex_search(name, std::regex(pattern));
    } catch (const std::regex_error& error) {
      fail(R"("{}" is not a regular expression: {})", pattern, error.what());
    }
  });
}

Tensor squared_magnitude(const Tensor& x) { return real(x * conj(x)); }
Tensor root_mean_square(const Tensor& x) { return sqrt(reduce_mean(squared_magnitude(x))); }

}  // namespace

Tensor get_or_create_global_step(const Mesh& mesh) {
  const GraphData& data = mesh.graph().data();
  const auto found = data.variable_by_name.find(kGlobalStep);
  if (found != data.variable_by_name.end()) {
    return replace_mesh({mesh.graph(), data.variables[found->second].value}, mesh);
  }
  const InternalScope optimizer_state(mesh.graph());
  return get_variable(mesh, std::string("/") + kGlobalStep, {}, {.dtype = DType::Int64});
}

std::pair<OptionalTensors, Tensor> clip_by_global_norm(const OptionalTensors& grads,
                                                       double clip_norm) {
  if (!(clip_norm > 0)) fail("clip_by_global_norm: clip_norm is {}, but must be > 0", clip_norm);
  std::vector<Tensor> sums;
  for (const std::optional<Tensor>& grad : grads) {
    if (!grad) continue;
    const Tensor sum = reduce_sum(squared_magnitude(widen(*grad)));
    sums.push_back(sums.empty() ? sum : replace_mesh(sum, sums[0].mesh()));
  }
  if (sums.empty()) fail("clip_by_global_norm: there are no gradients");
  const Tensor norm = sqrt(add_n(sums));
  const Tensor factor = 1 / maximum(norm / clip_norm, 1);
  OptionalTensors clipped = grads;
  for (std::optional<Tensor>& grad : clipped) {
    if (grad) grad = cast(widen(*grad) * replace_mesh(factor, grad->mesh()), grad->dtype());
  }
  return {clipped, norm};
}

std::vector<Update> Optimizer::apply_grads(const OptionalTensors& grads,
                                           const std::vector<Tensor>& variables) const {
  if (grads.size() != variables.size()) {
    fail("apply_grads: there are {} gradients but {} variables", grads.size(), variables.size());
  }
  std::vector<Update> updates;
  for (std::size_t i = 0; i < grads.size(); ++i) {
    const Tensor stored = stored_variable(variables[i]);
    const std::optional<Tensor>& grad = grads[i];
    if (!grad) continue;
    expect_within("apply_grad", stored.shape(), grad->shape());
    expect_within("apply_grad", grad->shape(), stored.shape());
    const Tensor wide = cast(transpose(*grad, stored.shape()), accumulator_type(stored.dtype()));
    for (Update& update : step(wide, stored)) updates.push_back(std::move(update));
  }
  if (updates.empty()) return updates;
  if (const auto advance = advance_global_step(variables[0].graph())) updates.push_back(*advance);
  return updates;
}

std::vector<Update> Optimizer::apply_grad(const std::optional<Tensor>& grad,
                                          const Tensor& variable) const {
  return apply_grads({grad}, {variable});
}

std::vector<Update> Optimizer::minimize(const Tensor& loss,
                                        const std::optional<std::vector<Tensor>>& variables) const {
  std::vector<Tensor> stored = variables ? *variables : loss.graph().trainable_variables();
  for (Tensor& variable : stored) variable = stored_variable(variable);
  std::vector<Update> updates = apply_grads(gradients({loss}, stored), stored);
  if (updates.empty()) fail("minimize: {} depends on none of the variables", to_string(loss));
  return updates;
}

Tensor Optimizer::slot(const Tensor& variable, const std::string& suffix, const Shape& shape,
                       DType dtype) {
  const InternalScope optimizer_state(variable.graph());
  return get_variable(variable.mesh(), "/" + variable.name() + suffix, shape,
                      {.dtype = dtype, .initializer = initializers::zeros(), .trainable = false});
}

Operand Optimizer::beside(const Operand& rate, const Tensor& grad) {
  const Tensor* tensor = rate.tensor();
  if (tensor == nullptr) return rate;
  return cast(replace_mesh(*tensor, grad.mesh()), real_type(grad.dtype()));
}

std::vector<Update> SgdOptimizer::step(const Tensor& grad, const Tensor& variable) const {
  return {assign_sub(variable, grad * beside(learning_rate_, grad))};
}

MomentumOptimizer::MomentumOptimizer(Operand learning_rate, double momentum)
    : learning_rate_(std::move(learning_rate)), momentum_(momentum) {
  expect_rate("momentum", momentum);
}

std::vector<Update> MomentumOptimizer::step(const Tensor& grad, const Tensor& variable) const {
  const Tensor velocity = slot(variable, "_momentum_v", grad.shape(), grad.dtype());
  const Tensor next = grad * beside(learning_rate_, grad) + velocity * momentum_;
  return {assign_sub(variable, next), assign(velocity, next)};
}

Adam::Adam(Operand learning_rate, AdamOptions options, double usual_decay, double usual_epsilon)
    : learning_rate_(std::move(learning_rate)),
      beta_1_(expect_rate("beta_1", options.beta_1)),
      beta_2_(expect_rate("beta_2", options.beta_2)),
      epsilon_(options.epsilon.value_or(usual_epsilon)),
      weight_decay_rate_(options.weight_decay_rate.value_or(usual_decay)),
      excluded_(std::move(options.exclude_from_weight_decay)) {}

Adam::Averages Adam::averages(const Tensor& grad, const Tensor& variable) const {
  const Tensor m = slot(variable, "/adam_m", grad.shape(), grad.dtype());
  const Tensor v = slot(variable, "/adam_v", grad.shape(), real_type(grad.dtype()));
  return {assign(m, beta_1_ * m + (1 - beta_1_) * grad),
          assign(v, beta_2_ * v + (1 - beta_2_) * squared_magnitude(grad))};
}

double Adam::decay_of(const Tensor& variable) const {
  return weight_decay_rate_ == 0 || matches(excluded_, variable) ? 0 : weight_decay_rate_;
}

std::vector<Update> AdamWOptimizer::step(const Tensor& grad, const Tensor& variable) const {
  const DType real_dtype = real_type(grad.dtype());
  const Tensor count = slot(variable, "/adam_step", {}, DType::Int64);

  // Everything that is the same for all elements is computed once, in float64.
  const Tensor next_count = count + 1;
  const Tensor t = cast(next_count, DType::Float64);
  const Operand rate = beside(learning_rate_, t);
  const Tensor root_correction = sqrt(1 - pow(beta_2_, t));
  const Tensor step_size = cast(rate * root_correction / (1 - pow(beta_1_, t)), real_dtype);
  const Tensor floor = cast(epsilon_ * root_correction, real_dtype);

  const auto [m, v] = averages(grad, variable);
  Tensor decayed = variable;
  if (const double decay = decay_of(variable); decay != 0) {
    decayed = variable * cast(1 - rate * (ones_like(t) * decay), real_dtype);
  }
  return {assign(variable, decayed - step_size * m.value / (sqrt(v.value) + floor)), m, v,
          assign(count, next_count)};
}

std::vector<Update> AdamWeightDecayOptimizer::step(const Tensor& grad,
                                                   const Tensor& variable) const {
  const auto [m, v] = averages(grad, variable);
  Tensor direction = m.value / (sqrt(v.value) + epsilon_);
  if (const double decay = decay_of(variable); decay != 0) {
    direction = direction + decay * widen(variable);
  }
  return {assign_sub(variable, direction * beside(learning_rate_, grad)), m, v};
}

AdafactorOptimizer::AdafactorOptimizer(AdafactorOptions options) : options_(std::move(options)) {
  expect_rate("beta1", options_.beta1);
  const double threshold = options_.clipping_threshold.value_or(1);
  if (!(threshold > 0)) fail("clipping_threshold is {}, but must be > 0", threshold);
}

Tensor AdafactorOptimizer::normalized(const Tensor& grad, const Tensor& variable,
                                      std::vector<Update>& updates) const {
  const Operand decay =
      beside(options_.decay_rate ? *options_.decay_rate
                                 : adafactor_decay_rate_pow(get_or_create_global_step(grad.mesh())),
             grad);
  const auto running_mean = [&](const std::string& suffix, const Tensor& value) {
    const Tensor mean = slot(variable, suffix, value.shape(), value.dtype());
    const Tensor rest = ones(grad.mesh(), {}, value.dtype()) - decay;
    Tensor next = mean * decay + value * rest;
    updates.push_back(assign(mean, next));
    return next;
  };
  const Tensor squares = squared_magnitude(grad) + options_.epsilon1;

  std::vector<Dimension> by_size = grad.shape().dims();
  std::ranges::stable_sort(by_size, std::greater(), &Dimension::size);
  if (!options_.factored || by_size.size() < 2 ||
      by_size[1].size < options_.min_dim_size_to_factor) {
    return grad * rsqrt(running_mean("_slot_v", squares));
  }
  const auto mean_over = [](const Tensor& x, const Dimension& dim) {
    return reduce_mean(x, {.reduced_dim = dim});
  };
  const Tensor rows = running_mean("_slot_vr", mean_over(squares, by_size[0]));
  const Tensor columns = running_mean("_slot_vc", mean_over(squares, by_size[1]));
  return grad * rsqrt(rows / mean_over(rows, by_size[1])) * rsqrt(columns);
}

std::vector<Update> AdafactorOptimizer::step(const Tensor& grad, const Tensor& variable) const {
  if (grad.size() == 0) return {};
  std::vector<Update> updates;
  const Tensor direction = normalized(grad, variable, updates);

  // The factors that all elements share are multiplied first.
  Tensor size = ones(grad.mesh(), {}, real_type(grad.dtype()));
  if (options_.learning_rate) {
    size = size * beside(*options_.learning_rate, grad);
  } else {
    const Tensor count = cast(get_or_create_global_step(grad.mesh()) + 1, size.dtype());
    size = minimum(rsqrt(count), 0.01) * (options_.multiply_by_parameter_scale ? 1 : 0.05);
  }
  if (options_.clipping_threshold) {
    size = size / maximum(1, root_mean_square(direction) / *options_.clipping_threshold);
  }
  if (options_.multiply_by_parameter_scale &&
      !matches(options_.exclude_from_parameter_scale, variable)) {
    size = size * maximum(root_mean_square(widen(variable)), options_.epsilon2);
  }
  Tensor change = direction * size;
  if (options_.beta1 != 0) {
    const Tensor m = slot(variable, "_slot_m", grad.shape(), grad.dtype());
    change = options_.beta1 * m + (1 - options_.beta1) * change;
    updates.push_back(assign(m, change));
  }
  updates.push_back(assign_sub(variable, change));
  return updates;
}

Tensor adafactor_decay_rate_pow(const Tensor& step, double exponent, Index offset) {
  return 1 - pow(maximum(cast(step, DType::Float64) - offset, 0) + 1, -exponent);
}

Tensor adafactor_decay_rate_adam(const Tensor& step, double beta2) {
  expect_rate("beta2", beta2);
  const Tensor power = pow(beta2, cast(step, DType::Float64));
  return beta2 * (1 - power) / (1 - beta2 * power);
}

}  // namespace einloom::optimize
