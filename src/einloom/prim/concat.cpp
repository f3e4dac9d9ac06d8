#include "einloom/prim/concat.h"

#include <algorithm>

#include "einloom/base/fail.h"
#include "einloom/prim/view.h"

namespace einloom::prim {

Gradient Concat::gradient(const Backward& backward, int operand) const {
  IndexMap map = backward.signature.operands[operand];
  map[axis].offset = -map[axis].offset;
  return view(backward.upstream(), backward.operands[operand].shape(), map);
}

Tensor concat(const std::vector<Tensor>& operands, const std::string& name,
              const std::string& joined_name) {
  const Tensor& first = operands[0];
  const int axis = first.shape().axis_of(name);
  std::vector<Tensor> aligned;
  std::vector<IndexMap> maps;
  Index total = 0;
  for (const Tensor& x : operands) {
    const Index size = x.shape().get_dim_by_name(name).size;
    const Shape shape = first.shape().resize_dimension(name, size);
    if (!std::ranges::is_permutation(x.shape(), shape)) {
      fail(R"(concat: {} and {} differ in more than "{}")", to_string(first), to_string(x), name);
    }
    aligned.push_back(broadcast(x, shape));
    maps.emplace_back(identity_map(shape.ndims()))[axis].offset = -total;
    if (__builtin_add_overflow(total, size, &total)) fail(R"(concat: "{}" is too long)", name);
  }
  const Shape shape =
      first.shape().resize_dimension(name, total).rename_dimension(name, joined_name);
  Signature signature = signature_by_name(shape, {}, {shape});
  signature.operands = std::move(maps);
  return add_node(first.mesh(), std::make_shared<Concat>(axis), aligned, {{first.dtype(), shape}},
                  std::move(signature))[0];
}

}  // namespace einloom::prim
