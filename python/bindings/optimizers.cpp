#include "einloom/nn/optimizers.h"

#include <nanobind/stl/pair.h>

#include "bindings.h"
#include "einloom/nn/learning_rate_schedules.h"
#include "graph_casters.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

using optimize::Optimizer;
using Patterns = const std::optional<optimize::NamePatterns>&;

template <class Adam>
void bind_adam(nb::module_& module, const char* name, const char* description) {
  const optimize::AdamOptions defaults;
  nb::class_<Adam, Optimizer>(module, name, description)
      .def(
          "__init__",
          [](Adam* self, const Operand& learning_rate, double weight_decay_rate, double beta_1,
             double beta_2, double epsilon, Patterns excluded) {
            new (self) Adam(learning_rate, {weight_decay_rate, beta_1, beta_2, epsilon,
                                            excluded.value_or(optimize::NamePatterns())});
          },
          "learning_rate"_a, "weight_decay_rate"_a = Adam::kWeightDecayRate,
          "beta_1"_a = defaults.beta_1, "beta_2"_a = defaults.beta_2, "epsilon"_a = Adam::kEpsilon,
          "exclude_from_weight_decay"_a = nb::none());
}

void bind_adafactor(nb::module_& module) {
  using optimize::AdafactorOptimizer;
  using Rate = const std::optional<Operand>&;
  const optimize::AdafactorOptions defaults;
  nb::class_<AdafactorOptimizer, Optimizer>(module, "AdafactorOptimizer",
                                            "Keeps one average per row and column of a matrix.")
      .def(
          "__init__",
          [](AdafactorOptimizer* self, bool relative, Rate learning_rate, Rate decay_rate,
             double beta1, std::optional<double> clipping_threshold, bool factored, double epsilon1,
             double epsilon2, Index min_dim_size_to_factor, Patterns excluded) {
            new (self) AdafactorOptimizer(
                {relative, learning_rate, decay_rate, beta1, clipping_threshold, factored, epsilon1,
                 epsilon2, min_dim_size_to_factor, excluded.value_or(optimize::NamePatterns())});
          },
          "multiply_by_parameter_scale"_a = defaults.multiply_by_parameter_scale,
          "learning_rate"_a = nb::none(), "decay_rate"_a = nb::none(), "beta1"_a = defaults.beta1,
          "clipping_threshold"_a.none() = defaults.clipping_threshold,
          "factored"_a = defaults.factored, "epsilon1"_a = defaults.epsilon1,
          "epsilon2"_a = defaults.epsilon2,
          "min_dim_size_to_factor"_a = defaults.min_dim_size_to_factor, nb::kw_only(),
          "exclude_from_parameter_scale"_a = nb::none());
  module.def("adafactor_decay_rate_pow", optimize::adafactor_decay_rate_pow, "step"_a,
             "exponent"_a = 0.8, "offset"_a = 0, "1 - (step - offset + 1) ** -exponent.");
  module.def("adafactor_decay_rate_adam", optimize::adafactor_decay_rate_adam, "step"_a, "beta2"_a,
             "The decay rate that amounts to Adam's average with its bias correction.");
}

void bind_optimize(nb::module_ module) {
  module.def("get_or_create_global_step", optimize::get_or_create_global_step, "mesh"_a,
             "The graph's step counter. Once it exists, an optimizer's updates add 1 to it.");
  module.def("clip_by_global_norm", optimize::clip_by_global_norm, "grads"_a, "clip_norm"_a,
             "The gradients, scaled to a joint norm of at most `clip_norm`, and the norm before.");
  nb::class_<Optimizer>(module, "Optimizer", "Turns gradients into updates.")
      .def("apply_grads", &Optimizer::apply_grads, "grads"_a, "variables"_a,
           "The updates of the variables and of the optimizer's state.")
      .def("apply_grad", &Optimizer::apply_grad, "grad"_a.none(), "var"_a,
           "The updates of one variable and of its state.")
      .def("minimize", &Optimizer::minimize, "loss"_a, "variables"_a = nb::none(),
           "The updates that lower `loss`, of `variables` or else of all trainable ones.");
  nb::class_<optimize::SgdOptimizer, Optimizer>(module, "SgdOptimizer", "Gradient descent.")
      .def(nb::init<Operand>(), "learning_rate"_a);
  nb::class_<optimize::MomentumOptimizer, Optimizer>(module, "MomentumOptimizer",
                                                     "Gradient descent with momentum.")
      .def(nb::init<Operand, double>(), "learning_rate"_a, "momentum"_a);
  bind_adam<optimize::AdamWOptimizer>(module, "AdamWOptimizer",
                                      "Adam with bias correction and decoupled weight decay.");
  bind_adam<optimize::AdamWeightDecayOptimizer>(
      module, "AdamWeightDecayOptimizer", "AdamW without the bias correction, as BERT had it.");
  bind_adafactor(module);
}

void bind_schedules(nb::module_ module) {
  namespace schedules = learning_rate_schedules;
  const auto step = "step"_a;
  const auto total = "total_train_steps"_a;
  module.def("linear_warmup", schedules::linear_warmup, step, total, "steps_or_fraction"_a = 10000,
             "Rises from 0 to 1 over the first steps, or over that fraction of them all.");
  module.def("linear_decay", schedules::linear_decay, step, total, "steps_or_fraction"_a = 0.1,
             "Falls from 1 to 0 over the last steps, or over that fraction of them all.");
  module.def("cosine_decay", schedules::cosine_decay, step, total, "final_value"_a = 0.0,
             "Falls from 1 to `final_value` along half a cosine.");
  module.def("truncated_rsqrt", schedules::truncated_rsqrt, step, total, "warmup_steps"_a = 10000,
             "1 / sqrt(max(step, warmup_steps)).");
  const schedules::NoamOptions defaults;
  module.def(
      "learning_rate_schedule_noam",
      [](const Tensor& step, Index total_train_steps, Index warmup_steps,
         double linear_decay_fraction, double multiplier, Index offset) {
        return schedules::learning_rate_schedule_noam(
            step, total_train_steps, {warmup_steps, linear_decay_fraction, multiplier, offset});
      },
      step, total, "warmup_steps"_a = defaults.warmup_steps,
      "linear_decay_fraction"_a = defaults.linear_decay_fraction,
      "multiplier"_a = defaults.multiplier, "offset"_a = defaults.offset,
      "truncated_rsqrt times linear_decay, from the step `offset` on.");
}

}  // namespace

void bind_optimizers(nb::module_& module) {
  bind_optimize(module.def_submodule("optimize", "Optimizers."));
  bind_schedules(module.def_submodule("learning_rate_schedules", "Functions of the step."));
}

}  // namespace einloom::python
