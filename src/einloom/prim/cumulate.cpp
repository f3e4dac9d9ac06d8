#include "einloom/prim/cumulate.h"

#include "einloom/prim/parts.h"
#include "einloom/prim/reduce.h"

namespace einloom::prim {

Gradient Cumulate::gradient(const Backward& backward, int operand) const {
  if (operand == 1) return {};  // Operand 0's gradient counts the way through the totals too.
  const Factor& factor = backward.signature.factors[0];
  return cumulate(backward.upstream(), {factor.name, factor.extent}, exclusive, !reverse);
}

Tensor cumulate(const Tensor& x, const Dimension& dim, bool exclusive, bool reverse) {
  const Shape rows = x.shape() - Shape{dim};
  const IndexMap elements = rows_around(x.shape(), x.shape().axis_of(dim));
  const Factor along{dim.name, dim.size};
  const Factor own_part{dim.name, 1, Role::OwnPart};

  const Tensor totals = [&] {
    const InternalScope internal(x.graph());
    Signature signature = stage_signature({along, own_part, {"(none)", 1, Role::Whole}}, rows);
    signature.operands = {elements};
    signature.results = {rows_then(rows, {1})};
    const DType dtype = is_float(x.dtype()) ? DType::Float64 : x.dtype();
    return add_node(x.mesh(), std::make_shared<Reduce>(Combiner::Sum), {x},
                    {{dtype, summary_shape(rows)}}, std::move(signature))[0];
  }();

  Signature signature = stage_signature({along, own_part, {dim.name, 1, Role::EveryPart}}, rows);
  signature.operands = {elements, rows_then(rows, {2})};
  signature.results = {elements};
  return add_node(x.mesh(), std::make_shared<Cumulate>(exclusive, reverse), {x, totals},
                  {{x.dtype(), x.shape()}}, std::move(signature))[0];
}

}  // namespace einloom::prim
