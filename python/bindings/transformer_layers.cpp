#include "einloom/base/fail.h"
#include "einloom/nn/transformer/attention_layers.h"
#include "einloom/nn/transformer/conv_layers.h"
#include "einloom/nn/transformer/moe.h"
#include "einloom/nn/transformer/positions.h"
#include "transformer.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

using namespace transformer;
using Names = std::vector<std::string>;
using Text = const std::string&;

Names to_activations(nb::handle object) {
  Names names;
  if (!nb::try_cast(is_text(object) ? nb::make_tuple(object) : object, names)) {
    fail<TypeError>("activation must be a name or a list of names, not {}",
                    nb::repr(object).c_str());
  }
  return names;
}

template <class Layer>
auto layer_class(nb::module_& module, const char* name, const char* doc) {
  return nb::class_<Layer, TransformerLayer>(module, name, doc);
}

// `leading` names the arguments that come before those of SelfAttention.
template <class Layer, class... Leading>
void bind_multi_head(nb::class_<Layer, TransformerLayer> type, const auto&... leading) {
  const SelfAttentionOptions defaults;
  type.def(
      "__init__",
      [](Layer* self, Leading... first, Index heads, Index memory_heads, Index size, bool shared_kv,
         double dropout_rate, const OptionalName& relative, Index buckets, bool fold,
         std::optional<double> rotary_base) {
        new (self) Layer(first..., {heads, memory_heads, size, shared_kv, dropout_rate,
                                    RelativeAttention{relative, buckets}, fold, rotary_base});
      },
      leading..., "num_heads"_a = defaults.num_heads, "num_memory_heads"_a = 0,
      "key_value_size"_a = defaults.key_value_size, "shared_kv"_a = false, "dropout_rate"_a = 0.0,
      nb::kw_only(), "relative_attention_type"_a = nb::none(),
      "relative_attention_num_buckets"_a = defaults.relative.num_buckets,
      "fold_scaling_into_initializer"_a = true, "rotary_base"_a = nb::none());
}

template <class Layer>
void bind_talking_heads(nb::class_<Layer, TransformerLayer> type) {
  const TalkingHeadsOptions defaults;
  type.def(
      "__init__",
      [](Layer* self, const Shape& key_heads, const Shape& softmax_heads, const Shape& value_heads,
         Index key_size, Index value_size, double dropout_rate, const OptionalName& relative,
         Index buckets, const std::optional<Names>& dynamic, double dynamic_scale) {
        new (self)
            Layer({key_heads, softmax_heads, value_heads, key_size, value_size, dropout_rate,
                   RelativeAttention{relative, buckets}, dynamic.value_or(Names()), dynamic_scale});
      },
      "key_heads_dims"_a = "heads:12", "softmax_heads_dims"_a = "heads:12",
      "value_heads_dims"_a = "heads:12", "key_size"_a = defaults.key_size,
      "value_size"_a = defaults.value_size, "dropout_rate"_a = 0.0,
      "relative_attention_type"_a = nb::none(),
      "relative_attention_num_buckets"_a = defaults.relative.num_buckets,
      "dynamic_projections"_a = nb::none(),
      "dynamic_projections_init_scale"_a = defaults.dynamic_projections_init_scale);
}

template <class Layer>
void bind_bilinear(nb::class_<Layer, TransformerLayer> type) {
  type.def(
      "__init__",
      [](Layer* self, const Shape& heads, double dropout_rate, const OptionalName& relative,
         Index buckets) { new (self) Layer({heads, dropout_rate, {relative, buckets}}); },
      "heads_dims"_a = "heads:12", "dropout_rate"_a = 0.0, "relative_attention_type"_a = nb::none(),
      "relative_attention_num_buckets"_a = RelativeAttention().num_buckets);
}

void bind_attention_layers(nb::module_& module) {
  bind_multi_head(layer_class<SelfAttention>(module, "SelfAttention", R"(Multi-head attention.

`num_memory_heads` groups the query heads, and `rotary_base`, often 10000, turns rotary positions
on. `relative_attention_type` is None, "bias", "bias_shared" or "contextual".)"));
  bind_multi_head(
      layer_class<EncDecAttention>(module, "EncDecAttention", "Attends to the encoder's output."));
  bind_multi_head<LocalSelfAttention, Index>(
      layer_class<LocalSelfAttention>(
          module, "LocalSelfAttention",
          "Sees `radius` - 1 positions back and, unless autoregressive, `radius` ahead."),
      "radius"_a = 128);
  bind_talking_heads(layer_class<TalkingHeadsSelfAttention>(
      module, "TalkingHeadsSelfAttention",
      R"(Attention that mixes the heads before and after the softmax.

Only dimensions that differ between two sets of heads are mixed. `dynamic_projections` lists any of
"x2l", "m2l", "x2w" and "m2w".)"));
  bind_talking_heads(layer_class<TalkingHeadsEncDecAttention>(
      module, "TalkingHeadsEncDecAttention", "Talking heads that attend to the encoder's output."));
  bind_bilinear(layer_class<GeneralBilinearSelfAttention>(
      module, "GeneralBilinearSelfAttention", "Attention whose keys and values are its inputs."));
  bind_bilinear(layer_class<GeneralBilinearEncDecAttention>(
      module, "GeneralBilinearEncDecAttention",
      "Attention whose keys and values are the encoder's output."));
  module.def("relative_position_bucket", relative_position_bucket, "relative_position"_a,
             "bidirectional"_a = true, "num_buckets"_a = 32,
             "max_distance"_a = kMaxRelativeDistance,
             "The bucket of each key's position minus the query's.");
  module.def("rotary_embedding", rotary_embedding, "x"_a, "position"_a, "dim"_a, "base"_a = 10000.0,
             "Turns entries c and c + n/2 of `dim` by the angle position * base^(-2c/n).");
}

void bind_moe(nb::module_& module) {
  const MoEOptions defaults;
  layer_class<MoE1D>(module, "MoE1D", R"(A mixture of experts, which layouts split along "experts".

`moe_gating` is "top_2" or "switch". Tokens claim an expert's room in their order, and those that
find none give zeros. While decoding there is room for all.)")
      .def(
          "__init__",
          [](MoE1D* self, Index experts, double loss_coef, Index hidden_size, Index group_size,
             double capacity_train, double capacity_eval, Text second_train, Text second_eval,
             double threshold_train, double threshold_eval, double dropout_rate,
             nb::handle activation, Text gating, Index min_capacity, Text switch_train,
             Text switch_eval, double jitter) {
            new (self) MoE1D({experts, loss_coef, hidden_size, group_size, capacity_train,
                              capacity_eval, second_train, second_eval, threshold_train,
                              threshold_eval, dropout_rate, to_activations(activation), gating,
                              min_capacity, switch_train, switch_eval, jitter});
          },
          "num_experts"_a = defaults.num_experts, "loss_coef"_a = defaults.loss_coef,
          "hidden_size"_a = defaults.hidden_size, "group_size"_a = defaults.group_size,
          "capacity_factor_train"_a = defaults.capacity_factor_train,
          "capacity_factor_eval"_a = defaults.capacity_factor_eval, nb::kw_only(),
          "second_policy_train"_a = defaults.second_policy_train,
          "second_policy_eval"_a = defaults.second_policy_eval,
          "second_threshold_train"_a = defaults.second_threshold_train,
          "second_threshold_eval"_a = defaults.second_threshold_eval, "dropout_rate"_a = 0.0,
          "activation"_a = "relu", "moe_gating"_a = defaults.moe_gating,
          "min_expert_capacity"_a = defaults.min_expert_capacity,
          "switch_policy_train"_a = defaults.switch_policy_train,
          "switch_policy_eval"_a = defaults.switch_policy_eval,
          "switch_jitter"_a = defaults.switch_jitter);
}

void bind_local_layers(nb::module_& module) {
  layer_class<DenseReluDense>(
      module, "DenseReluDense",
      R"(Two dense layers around "d_ff". Activations such as ["gelu", "linear"] gate it.)")
      .def(
          "__init__",
          [](DenseReluDense* self, Index size, double dropout_rate, nb::handle activation,
             bool use_bias) {
            new (self) DenseReluDense({size, dropout_rate, to_activations(activation), use_bias});
          },
          "hidden_size"_a = DenseReluDenseOptions().hidden_size, "dropout_rate"_a = 0.0,
          "activation"_a = "relu", "use_bias"_a = false);
  layer_class<Conv1DLayer>(module, "Conv1DLayer",
                           "A centred filter, which in an autoregressive model only looks back.")
      .def(nb::init<Index, Index, Text>(), "filter_size"_a, "output_size"_a,
           "activation"_a = "linear");
  layer_class<SeparableConv1DLayer>(module, "SeparableConv1DLayer",
                                    "A filter for each channel, and then a dense layer.")
      .def(
          "__init__",
          [](SeparableConv1DLayer* self, Index first, Index last, Index size, double depthwise,
             double pointwise, Text activation) {
            new (self) SeparableConv1DLayer({first, last, depthwise, pointwise}, size, activation);
          },
          "min_relative_pos"_a, "max_relative_pos"_a, "output_size"_a,
          "depthwise_filter_initializer_scale"_a = 1.0,
          "pointwise_filter_initializer_scale"_a = 1.0, "activation"_a = "linear");
}

}  // namespace

void bind_transformer_layers(nb::module_& module) {
  bind_attention_layers(module);
  bind_local_layers(module);
  bind_moe(module);
}

}  // namespace einloom::python
