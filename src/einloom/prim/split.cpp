#include "einloom/prim/split.h"

#include "einloom/prim/concat.h"
#include "einloom/prim/zeros.h"

namespace einloom::prim {

std::vector<Gradient> SplitAxis::gradients(const Backward& backward) const {
  const Tensor& x = backward.operands[0];
  std::vector<Tensor> parts;
  parts.reserve(backward.results.size());
  for (std::size_t i = 0; i < backward.results.size(); ++i) {
    const Gradient& given = backward.result_gradients[i];
    parts.push_back(given ? *given : zeros_like(backward.results[i]));
  }
  return {concat(parts, parts[0].shape()[axis].name, x.shape()[axis].name)};
}

std::vector<Tensor> split(const Tensor& x, int axis, const Extents& sizes,
                          const std::string& part_name) {
  if (sizes.empty()) return {};
  const Shape& shape = x.shape();
  const Shape renamed = shape.rename_dimension(shape[axis], part_name);
  Signature signature = signature_by_name(shape, {shape}, {shape});
  signature.results.clear();
  std::vector<ResultType> results;
  Index start = 0;
  for (const Index size : sizes) {
    results.push_back({x.dtype(), renamed.resize_dimension(part_name, size)});
    signature.results.emplace_back(identity_map(shape.ndims()))[axis].offset = -start;
    start += size;
  }
  return add_node(x.mesh(), std::make_shared<SplitAxis>(axis), {x}, std::move(results),
                  std::move(signature));
}

}  // namespace einloom::prim
