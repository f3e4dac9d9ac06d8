#include "einloom/nn/optimizers.h"

#include "einloom/base/fail.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/reshape.h"
#include "einloom/transform/gradients.h"

namespace einloom::optimize {

std::vector<Update> Optimizer::apply_grads(const std::vector<std::optional<Tensor>>& grads,
                                           const std::vector<Tensor>& variables) const {
  if (grads.size() != variables.size()) {
    fail("apply_grads: there are {} gradients but {} variables", grads.size(), variables.size());
  }
  std::vector<Update> updates;
  for (std::size_t i = 0; i < grads.size(); ++i) {
    for (Update& update : apply_grad(grads[i], variables[i])) updates.push_back(std::move(update));
  }
  return updates;
}

std::vector<Update> Optimizer::apply_grad(const std::optional<Tensor>& grad,
                                          const Tensor& variable) const {
  const Tensor stored = stored_variable(variable);
  if (!grad) return {};
  expect_within("apply_grad", stored.shape(), grad->shape());
  expect_within("apply_grad", grad->shape(), stored.shape());
  return step(cast(transpose(*grad, stored.shape()), accumulator_type(stored.dtype())), stored);
}

std::vector<Update> Optimizer::minimize(const Tensor& loss,
                                        const std::optional<std::vector<Tensor>>& variables) const {
  std::vector<Tensor> stored = variables ? *variables : loss.graph().trainable_variables();
  for (Tensor& variable : stored) variable = stored_variable(variable);
  std::vector<Update> updates = apply_grads(gradients({loss}, stored), stored);
  if (updates.empty()) fail("minimize: {} depends on none of the variables", to_string(loss));
  return updates;
}

Tensor Optimizer::slot(const Tensor& variable, const std::string& name, const Shape& shape,
                       DType dtype) {
  const VariableScope scope(variable);
  return get_variable(variable.mesh(), name, shape,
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

AdamWOptimizer::AdamWOptimizer(Operand learning_rate, const AdamWOptions& options)
    : learning_rate_(std::move(learning_rate)), options_(options) {
  for (const double beta : {options.beta_1, options.beta_2}) {
    if (!(beta >= 0 && beta < 1)) fail("AdamW: a beta is {}, but must be in [0, 1)", beta);
  }
}

std::vector<Update> AdamWOptimizer::step(const Tensor& grad, const Tensor& variable) const {
  const auto [weight_decay_rate, beta_1, beta_2, epsilon] = options_;
  const DType real_dtype = real_type(grad.dtype());
  const Tensor count = slot(variable, "adam_step", {}, DType::Int64);
  const Tensor m = slot(variable, "adam_m", grad.shape(), grad.dtype());
  const Tensor v = slot(variable, "adam_v", grad.shape(), real_dtype);

  // Everything that is the same for all elements is computed once, in float64.
  const Tensor next_count = count + 1;
  const Tensor t = cast(next_count, DType::Float64);
  const Operand rate = beside(learning_rate_, t);
  const Tensor root_correction = sqrt(1 - pow(beta_2, t));
  const Tensor step_size = cast(rate * root_correction / (1 - pow(beta_1, t)), real_dtype);
  const Tensor floor = cast(epsilon * root_correction, real_dtype);

  const Tensor next_m = beta_1 * m + (1 - beta_1) * grad;
  const Tensor next_v = beta_2 * v + (1 - beta_2) * real(grad * conj(grad));
  Tensor decayed = variable;
  if (weight_decay_rate != 0) {
    decayed = variable * cast(1 - rate * (ones_like(t) * weight_decay_rate), real_dtype);
  }
  return {assign(variable, decayed - step_size * next_m / (sqrt(next_v) + floor)),
          assign(m, next_m), assign(v, next_v), assign(count, next_count)};
}

}  // namespace einloom::optimize
