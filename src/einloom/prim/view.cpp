#include "einloom/prim/view.h"

#include <algorithm>

#include "einloom/base/fail.h"
#include "einloom/prim/map.h"
#include "einloom/prim/reduce.h"

namespace einloom {
namespace prim {
namespace {

void expect_in_bounds(const IndexMap& map, const Shape& from, const Shape& to) {
  const Box box = whole_box(from.to_integer_list());
  bool fits = std::ssize(map) == to.ndims();
  for (int axis = 0; fits && !is_empty(box) && axis < to.ndims(); ++axis) {
    fits = Interval{0, to[axis].size}.contains(image(map[axis], box));
  }
  if (!fits) fail("view: {} reaches outside {}", to_string(from), to_string(to));
}

Tensor add_view(const Tensor& x, const Shape& shape, IndexMap map, const Mesh& mesh,
                bool stops_gradient) {
  expect_in_bounds(map, shape, x.shape());
  Signature signature = signature_by_name(shape, {}, {shape});
  signature.operands.push_back(std::move(map));
  return add_node(mesh, std::make_shared<View>(stops_gradient), {x}, {{x.dtype(), shape}},
                  std::move(signature))[0];
}

}  // namespace

Gradient View::gradient(const Backward& backward, int /*operand*/) const {
  const Tensor& x = backward.operands[0];
  const Shape& shape = backward.results[0].shape();

  // First sum over the broadcast dimensions, and number the others afresh.
  std::vector<bool> is_read(shape.ndims());
  for (const IndexExpr& expr : backward.signature.operands[0]) {
    for (const Term term : expr.terms) is_read[term.loop] = true;
  }
  std::vector<Dimension> read;
  IndexMap renumbering(shape.ndims());
  for (int axis = 0; axis < shape.ndims(); ++axis) {
    if (!is_read[axis]) continue;
    renumbering[axis] = IndexExpr::of(static_cast<int>(read.size()));
    read.push_back(shape[axis]);
  }
  Tensor g = reduce(backward.upstream(), read);
  const IndexMap map = compose(backward.signature.operands[0], renumbering);

  if (const auto inverse =
          invert_permutation(map, g.shape().to_integer_list(), x.shape().to_integer_list())) {
    return view(g, x.shape(), *inverse, x.mesh());
  }
  return unview(view(g, g.shape(), identity_map(g.shape().ndims()), x.mesh()), x.shape(), map);
}

Gradient Unview::gradient(const Backward& backward, int /*operand*/) const {
  return view(backward.upstream(), backward.operands[0].shape(), backward.signature.results[0]);
}

Tensor view(const Tensor& x, const Shape& shape, IndexMap map, std::optional<Mesh> mesh) {
  const Mesh target = mesh ? *std::move(mesh) : x.mesh();
  if (shape == x.shape() && map == identity_map(shape.ndims()) && target == x.mesh()) return x;
  return add_view(x, shape, std::move(map), target, false);
}

Tensor unview(const Tensor& x, const Shape& shape, IndexMap map, Scalar fill) {
  expect_in_bounds(map, x.shape(), shape);
  Signature signature = signature_by_name(x.shape(), {}, {x.shape()});
  signature.operands = std::exchange(signature.results, {std::move(map)});
  // A dimension of size 1 that the map drops would hide from the result's boxes who has the data.
  for (Factor& factor : signature.factors) {
    if (factor.extent == 1) factor.role = Role::Whole;
  }
  // Where several factors share an axis, only the one that takes the longest steps is split, so
  // that each processor writes a compact range. If the ranges overlap, they are partial sums.
  const Extents extents = signature.extents();
  bool sums = false;
  for (const IndexExpr& expr : signature.results[0]) {
    if (expr.terms.size() < 2) continue;
    sums |= !colliding_loops(expr, extents).empty();
    const Term outer = *std::ranges::max_element(expr.terms, {}, [&](Term term) {
      return std::abs(term.coefficient) * (extents[term.loop] - 1);
    });
    Index reach = 0;
    for (const auto [loop, coefficient] : expr.terms) {
      if (loop == outer.loop) continue;
      signature.factors[loop].role = Role::Whole;
      reach += std::abs(coefficient) * (extents[loop] - 1);
    }
    Role& role = signature.factors[outer.loop].role;
    if (role == Role::Parallel && reach >= std::abs(outer.coefficient)) role = Role::Reduced;
  }
  const DType dtype = sums ? accumulator_type(x.dtype()) : x.dtype();
  return cast(add_node(x.mesh(), std::make_shared<Unview>(fill.rounded_to(dtype)), {cast(x, dtype)},
                       {{dtype, shape}}, std::move(signature))[0],
              x.dtype());
}

Tensor broadcast(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  expect_within("broadcast", x.shape(), shape);
  return view(x, shape, map_by_name(x.shape(), shape));
}

Tensor rename(const Tensor& x, const Shape& shape) {
  if (shape.to_integer_list() != x.shape().to_integer_list()) {
    fail("rename: {} doesn't have the sizes of {}", to_string(shape), to_string(x));
  }
  return view(x, shape, identity_map(shape.ndims()));
}

}  // namespace prim

Tensor stop_gradient(const Tensor& x) {
  return prim::add_view(x, x.shape(), identity_map(x.shape().ndims()), x.mesh(), true);
}

}  // namespace einloom
