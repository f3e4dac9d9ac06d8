#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "einloom/ops/variables.h"

namespace einloom::optimize {

/// The graph's int64 variable "global_step", which starts at 0. Once it exists, an optimizer's
/// updates add 1 to it.
Tensor get_or_create_global_step(const Mesh& mesh);

using OptionalTensors = std::vector<std::optional<Tensor>>;

/// The gradients, scaled down together so that their joint Euclidean norm is at most `clip_norm`,
/// and that norm as it was before.
std::pair<OptionalTensors, Tensor> clip_by_global_norm(const OptionalTensors& grads,
                                                       double clip_norm);

/// Turns gradients into updates. Its state lives in variables that aren't trainable, each named
/// after the variable that it belongs to. A learning rate is a number, or a tensor for a schedule.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// Skips the variables whose gradient is absent.
  std::vector<Update> apply_grads(const OptionalTensors& grads,
                                  const std::vector<Tensor>& variables) const;
  std::vector<Update> apply_grad(const std::optional<Tensor>& grad, const Tensor& variable) const;
  /// The updates that lower `loss`, of `variables` or else of all trainable ones.
  std::vector<Update> minimize(const Tensor& loss,
                               const std::optional<std::vector<Tensor>>& variables = {}) const;

 protected:
  /// `variable` is a stored one, and `grad` has its shape and at least float32's width.
  virtual std::vector<Update> step(const Tensor& grad, const Tensor& variable) const = 0;

  /// The state, at first zero, whose name is that of `variable` and then `suffix`.
  static Tensor slot(const Tensor& variable, const std::string& suffix, const Shape& shape,
                     DType dtype);
  /// A number as it is, and a tensor on the mesh and in the real type of `grad`.
  static Operand beside(const Operand& rate, const Tensor& grad);
};

/// Regular expressions (ECMAScript), of which one must occur in a variable's full name.
using NamePatterns = std::vector<std::string>;

class SgdOptimizer final : public Optimizer {
 public:
  explicit SgdOptimizer(Operand learning_rate) : learning_rate_(std::move(learning_rate)) {}

 private:
  std::vector<Update> step(const Tensor& grad, const Tensor& variable) const override;

  Operand learning_rate_;
};

/// The learning rate is applied before the momentum, so a schedule takes effect gradually.
class MomentumOptimizer final : public Optimizer {
 public:
  MomentumOptimizer(Operand learning_rate, double momentum);

 private:
  std::vector<Update> step(const Tensor& grad, const Tensor& variable) const override;

  Operand learning_rate_;
  double momentum_;
};

struct AdamOptions {
  std::optional<double> weight_decay_rate;  ///< By default the optimizer's kWeightDecayRate.
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  std::optional<double> epsilon;  ///< By default the optimizer's kEpsilon.
  NamePatterns exclude_from_weight_decay;
};

/// What the two kinds of Adam share.
class Adam : public Optimizer {
 protected:
  Adam(Operand learning_rate, AdamOptions options, double usual_decay, double usual_epsilon);

  /// The running means of the gradient and of its square.
  struct Averages {
    Update m;
    Update v;
  };
  Averages averages(const Tensor& grad, const Tensor& variable) const;
  /// The weight decay rate, or 0 for a variable that is excluded.
  double decay_of(const Tensor& variable) const;

  Operand learning_rate_;
  double beta_1_;
  double beta_2_;
  double epsilon_;

 private:
  double weight_decay_rate_;
  NamePatterns excluded_;
};

/// Adam with bias correction and decoupled weight decay; the defaults are PyTorch's.
class AdamWOptimizer final : public Adam {
 public:
  static constexpr double kWeightDecayRate = 0.01;
  static constexpr double kEpsilon = 1e-8;

  explicit AdamWOptimizer(Operand learning_rate, AdamOptions options = {})
      : Adam(std::move(learning_rate), std::move(options), kWeightDecayRate, kEpsilon) {}

 private:
  std::vector<Update> step(const Tensor& grad, const Tensor& variable) const override;
};

/// BERT's optimizer: AdamW without the bias correction.
class AdamWeightDecayOptimizer final : public Adam {
 public:
  static constexpr double kWeightDecayRate = 0;
  static constexpr double kEpsilon = 1e-6;

  explicit AdamWeightDecayOptimizer(Operand learning_rate, AdamOptions options = {})
      : Adam(std::move(learning_rate), std::move(options), kWeightDecayRate, kEpsilon) {}

 private:
  std::vector<Update> step(const Tensor& grad, const Tensor& variable) const override;
};

struct AdafactorOptions {
  /// Makes the learning rate relative to each variable's root mean square.
  bool multiply_by_parameter_scale = true;
  /// By default min(1 / sqrt(global step + 1), 0.01), and 0.05 of that if it isn't relative.
  std::optional<Operand> learning_rate;
  /// Of the squared gradients' average. By default adafactor_decay_rate_pow of the global step.
  std::optional<Operand> decay_rate;
  double beta1 = 0;
  /// The largest root mean square of an update, before the learning rate.
  std::optional<double> clipping_threshold = 1;
  bool factored = true;
  double epsilon1 = 1e-30;  ///< Added to the squared gradients.
  double epsilon2 = 1e-3;   ///< The smallest parameter scale.
  Index min_dim_size_to_factor = 128;
  NamePatterns exclude_from_parameter_scale;
};

/// Shazeer and Stern (2018). For a matrix it keeps one average per row and one per column.
class AdafactorOptimizer final : public Optimizer {
 public:
  explicit AdafactorOptimizer(AdafactorOptions options = {});

 private:
  std::vector<Update> step(const Tensor& grad, const Tensor& variable) const override;
  /// `grad` over the root of its running mean square, whose updates are added to `updates`.
  Tensor normalized(const Tensor& grad, const Tensor& variable, std::vector<Update>& updates) const;

  AdafactorOptions options_;
};

/// 1 - (step - offset + 1)^-exponent.
Tensor adafactor_decay_rate_pow(const Tensor& step, double exponent = 0.8, Index offset = 0);
/// The decay rate that amounts to Adam's average with its bias correction.
Tensor adafactor_decay_rate_adam(const Tensor& step, double beta2);

}  // namespace einloom::optimize
