#include "einloom/nn/attention.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include "bindings.h"
#include "graph_casters.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

using Matrices = std::optional<std::variant<Tensor, std::vector<Tensor>>>;

layers::HeadMixing to_mixing(const Matrices& matrices, const OptionalDims& summed_dims) {
  layers::HeadMixing mixing{.summed_dims = summed_dims.value_or(DimensionRefs())};
  if (!matrices) return mixing;
  const auto* single = std::get_if<Tensor>(&*matrices);
  mixing.matrices = single != nullptr ? std::vector{*single} : std::get<1>(*matrices);
  return mixing;
}

constexpr const char* kDoc =
    R"(softmax(scale * q.k + bias) . v over the keys that each query sees; zeros if it sees none.

Queries and keys are multiplied along `key_dim`, by default the keys' last dimension. All other
dimensions broadcast by name. Query i sees key j unless `causal` is set and j > i + `query_offset`,
or their sequence ids differ, or the key's position minus the query's is outside `window`, a pair
of bounds that are both included. Positions default to i + `query_offset` and j.

For talking heads, `logits_mixing` and `weights_mixing` each take a matrix, or a list of them to add
up, which maps the heads in `logits_summed_dims` or `weights_summed_dims` to new ones.

With `fused=False` it is a composition of ordinary operations, which stores all the logits.)";

}  // namespace

void bind_attention(nb::module_& module) {
  nb::borrow<nb::module_>(module.attr("layers"))
      .def(
          "attention",
          [](const Tensor& q, const Tensor& k, const Tensor& v, const DimensionRef& length_dim,
             const DimensionRef& memory_length_dim, const std::optional<DimensionRef>& key_dim,
             double scale, const OptionalTensor& bias, bool causal,
             const OptionalTensor& query_offset, const OptionalTensor& query_sequence_id,
             const OptionalTensor& memory_sequence_id,
             const std::optional<std::pair<Index, Index>>& window,
             const OptionalTensor& query_position, const OptionalTensor& memory_position,
             double dropout_rate, const OptionalDims& dropout_broadcast_dims,
             const Matrices& logits_mixing, const OptionalDims& logits_summed_dims,
             const Matrices& weights_mixing, const OptionalDims& weights_summed_dims, bool fused,
             const OptionalName& name) {
            layers::AttentionOptions options{
                .length_dim = length_dim,
                .memory_length_dim = memory_length_dim,
                .key_dim = key_dim,
                .scale = scale,
                .bias = bias,
                .causal = causal,
                .query_offset = query_offset,
                .query_sequence_id = query_sequence_id,
                .memory_sequence_id = memory_sequence_id,
                .query_position = query_position,
                .memory_position = memory_position,
                .dropout_rate = dropout_rate,
                .dropout_broadcast_dims = dropout_broadcast_dims.value_or(DimensionRefs()),
                .logits_mixing = to_mixing(logits_mixing, logits_summed_dims),
                .weights_mixing = to_mixing(weights_mixing, weights_summed_dims),
                .fused = fused};
            if (window) options.window = {window->first, window->second};
            return with_name(layers::attention(q, k, v, options), name);
          },
          "q"_a, "k"_a, "v"_a, "length_dim"_a = "length", "memory_length_dim"_a = "memory_length",
          "key_dim"_a = nb::none(), nb::kw_only(), "scale"_a = 1.0, "bias"_a = nb::none(),
          "causal"_a = false, "query_offset"_a = nb::none(), "query_sequence_id"_a = nb::none(),
          "memory_sequence_id"_a = nb::none(), "window"_a = nb::none(),
          "query_position"_a = nb::none(), "memory_position"_a = nb::none(), "dropout_rate"_a = 0.0,
          "dropout_broadcast_dims"_a = nb::none(), "logits_mixing"_a = nb::none(),
          "logits_summed_dims"_a = nb::none(), "weights_mixing"_a = nb::none(),
          "weights_summed_dims"_a = nb::none(), "fused"_a = true, name_argument(), kDoc);
}

}  // namespace einloom::python
