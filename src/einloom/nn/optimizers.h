#pragma once

#include <optional>
#include <string>
#include <vector>

#include "einloom/ops/variables.h"

namespace einloom::optimize {

/// Turns gradients into updates. Its state lives in variables that aren't trainable, each named
/// after the variable that it belongs to. A learning rate is a number, or a tensor for a schedule.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// Skips the variables whose gradient is absent.
  std::vector<Update> apply_grads(const std::vector<std::optional<Tensor>>& grads,
                                  const std::vector<Tensor>& variables) const;
  std::vector<Update> apply_grad(const std::optional<Tensor>& grad, const Tensor& variable) const;
  /// The updates that lower `loss`, of `variables` or else of all trainable ones.
  std::vector<Update> minimize(const Tensor& loss,
                               const std::optional<std::vector<Tensor>>& variables = {}) const;

 protected:
  /// `variable` is a stored one, and `grad` has its shape and at least float32's width.
  virtual std::vector<Update> step(const Tensor& grad, const Tensor& variable) const = 0;

  /// The state `name` of `variable`, which starts at zero.
  static Tensor slot(const Tensor& variable, const std::string& name, const Shape& shape,
                     DType dtype);
  /// A number as it is, and a tensor on the mesh and in the real type of `grad`.
  static Operand beside(const Operand& rate, const Tensor& grad);
};

class SgdOptimizer final : public Optimizer {
 public:
  explicit SgdOptimizer(Operand learning_rate) : learning_rate_(std::move(learning_rate)) {}

 private:
  std::vector<Update> step(const Tensor& grad, const Tensor& variable) const override;

  Operand learning_rate_;
};

struct AdamWOptions {
  double weight_decay_rate = 0.01;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-8;
};

/// Adam with bias correction and decoupled weight decay; the defaults are PyTorch's.
class AdamWOptimizer final : public Optimizer {
 public:
  explicit AdamWOptimizer(Operand learning_rate, const AdamWOptions& options = {});

 private:
  std::vector<Update> step(const Tensor& grad, const Tensor& variable) const override;

  Operand learning_rate_;
  AdamWOptions options_;
};

}  // namespace einloom::optimize
