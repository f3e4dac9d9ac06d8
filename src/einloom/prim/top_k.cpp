#include "einloom/prim/top_k.h"

#include "einloom/prim/parts.h"

namespace einloom::prim {

Tensor top_positions(const Tensor& x, const Dimension& dim, const Dimension& k_dim,
                     bool last_only) {
  const Shape rows = x.shape() - Shape{dim};
  const Factor rank{"(rank)", k_dim.size, Role::Whole};

  const std::vector<Tensor> candidates = [&] {
    const InternalScope internal(x.graph());
    Signature signature =
        stage_signature({{dim.name, dim.size}, {dim.name, 1, Role::OwnPart}, rank}, rows);
    signature.operands = {rows_around(x.shape(), x.shape().axis_of(dim))};
    signature.results.assign(2, rows_then(rows, {1, 2}));
    signature.combiner = Combiner::Max;  // Whose identity, from an empty part, is negative.
    const Shape parts = summary_shape(rows);
    const Shape shape = parts + Shape{{parts.unused_name(k_dim.name), k_dim.size}};
    return add_node(x.mesh(), std::make_shared<TopK>(dim.size, last_only), {x},
                    {{x.dtype(), shape}, {DType::Int32, shape}}, std::move(signature));
  }();

  Signature signature = stage_signature(
      {{dim.name, 1, Role::EveryPart}, {"(candidate)", k_dim.size, Role::Whole}, rank}, rows);
  signature.operands.assign(2, rows_then(rows, {0, 1}));
  signature.results = {rows_then(rows, {2})};
  return add_node(x.mesh(), std::make_shared<MergeTopK>(), candidates,
                  {{DType::Int32, rows + Shape{k_dim}}}, std::move(signature))[0];
}

}  // namespace einloom::prim
