#pragma once

#include <functional>

#include "einloom/ir/primitive.h"

namespace einloom::prim {

/// Its results are its first operands, at no cost. It exists for the sake of its gradient, which
/// may go to further operands instead.
class Alias final : public Primitive {
 public:
  using Rule = std::function<std::vector<Gradient>(const Backward&)>;

  explicit Alias(Rule rule) : rule_(std::move(rule)) {}
  std::string_view name() const override { return "alias"; }
  bool crosses_meshes() const override { return true; }
  std::vector<Gradient> gradients(const Backward& backward) const override {
    return rule_ ? rule_(backward) : backward.result_gradients;
  }

 private:
  Rule rule_;
};

/// New tensors that equal `values`. Without a rule, their gradients pass through.
std::vector<Tensor> alias(const std::vector<Tensor>& values, const std::vector<Tensor>& extras = {},
                          Alias::Rule rule = {});

}  // namespace einloom::prim
