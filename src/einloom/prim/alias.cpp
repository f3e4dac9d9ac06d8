#include "einloom/prim/alias.h"

namespace einloom::prim {

std::vector<Tensor> alias(const std::vector<Tensor>& values, const std::vector<Tensor>& extras,
                          Alias::Rule rule) {
  if (values.empty()) return {};
  std::vector<Tensor> operands = values;
  operands.insert(operands.end(), extras.begin(), extras.end());
  std::vector<ResultType> results;
  results.reserve(values.size());
  for (const Tensor& value : values) {
    results.push_back({value.dtype(), value.shape(), value.mesh().id()});
  }
  return add_opaque_node(values[0].mesh(), std::make_shared<Alias>(std::move(rule)), operands,
                         std::move(results));
}

}  // namespace einloom::prim
