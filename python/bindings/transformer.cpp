#include "transformer.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>

#include "bindings.h"
#include "einloom/base/fail.h"
#include "einloom/nn/transformer/models.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

using namespace transformer;
using Text = const std::string&;

// What a Python subclass of TransformerLayer is to C++, until it defines `call`.
class AbstractLayer final : public TransformerLayer {
 public:
  Tensor call(Context& /*context*/, const Tensor& /*x*/) const override {
    fail<TypeError>("a subclass of TransformerLayer must define call(self, context, x)");
  }
  std::string name() const override { return "TransformerLayer"; }
};

// Calls a layer through Python, so that its class may override `call`.
class PythonLayer final : public TransformerLayer {
 public:
  explicit PythonLayer(nb::handle layer) : layer_(layer.is_type() ? layer() : nb::borrow(layer)) {
    if (!nb::isinstance<TransformerLayer>(layer_)) {
      fail<TypeError>("{} is not a TransformerLayer", nb::repr(layer_).c_str());
    }
  }

  // The layer gets a copy of the context, which stays valid if it keeps it.
  Tensor call(Context& context, const Tensor& x) const override {
    const nb::object copy = nb::cast(context, nb::rv_policy::copy);
    const nb::object y = layer_.attr("call")(copy, nb::cast(x, nb::rv_policy::copy));
    context = nb::cast<const Context&>(copy);
    return returned_tensor(name() + ".call", y);
  }

  std::string name() const override {
    return nb::cast<std::string>(layer_.type().attr("__name__"));
  }

  nb::handle object() const { return layer_; }

 private:
  nb::object layer_;
};

// A layer may store its stack or its model, so those show the collector what they refer to. A stack
// has a reference to each layer, and a model to the Python object of each of its stacks.
std::vector<nb::handle> referents(const LayerStack& stack) {
  std::vector<nb::handle> layers;
  for (const auto& layer : stack.layers()) {
    layers.push_back(static_cast<const PythonLayer&>(*layer).object());
  }
  return layers;
}
std::vector<nb::handle> referents(const Unitransformer& model) {
  return {nb::find(model.layer_stack())};
}
std::vector<nb::handle> referents(const Bitransformer& model) {
  return {referents(model.encoder())[0], referents(model.decoder())[0]};
}

template <class T>
nb::type_slots collectable() {
  constexpr traverseproc kTraverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (!nb::inst_ready(self)) return 0;
    for (const nb::handle object : referents(*nb::inst_ptr<T>(self))) Py_VISIT(object.ptr());
    return 0;
  };
  static const PyType_Slot kSlots[] = {{Py_tp_traverse, reinterpret_cast<void*>(kTraverse)},
                                       {0, nullptr}};
  return {kSlots};
}

// A plain copy would share one reference with the original, and both would show it.
Unitransformer with_own_reference(const Unitransformer& model) {
  return {nb::cast<std::shared_ptr<LayerStack>>(referents(model)[0]), model.options()};
}

Layers to_layers(const nb::sequence& objects) {
  Layers layers;
  for (const nb::handle object : objects) layers.push_back(std::make_shared<PythonLayer>(object));
  return layers;
}

// Returns a copy of the member, which stays valid when the context changes.
template <class T>
void bind_field(nb::class_<Context>& type, const char* name, T Context::* member, const char* doc) {
  type.def_prop_rw(
      name, [member](const Context& self) { return self.*member; },
      [member](Context& self, const T& value) { self.*member = value; }, doc);
}

void bind_context(nb::module_& module) {
  nb::class_<Context> type(module, "Context", "All that a layer knows apart from its input.");
  type.def(
      "__init__",
      [](Context* self, const Unitransformer* model, const Mesh& mesh, const Shape& batch_dims,
         const Dimension& length_dim, const OptionalTypes& types, Text mode,
         std::optional<bool> autoregressive, const OptionalTensor& position,
         const OptionalTensor& sequence_id, const OptionalTensor& inputs,
         const OptionalTensor& encoder_output, const OptionalTensor& encoder_sequence_id) {
        new (self)
            Context{mesh,
                    batch_dims,
                    length_dim,
                    types.value_or(VariableDType()),
                    to_mode(mode),
                    autoregressive.value_or(model != nullptr && model->options().autoregressive),
                    position,
                    sequence_id,
                    inputs,
                    encoder_output,
                    encoder_sequence_id};
      },
      "model"_a.none(), "mesh"_a, "batch_dims"_a, "length_dim"_a, "variable_dtype"_a = nb::none(),
      nb::kw_only(), "mode"_a = "train", "autoregressive"_a = nb::none(), "position"_a = nb::none(),
      "sequence_id"_a = nb::none(), "inputs"_a = nb::none(), "encoder_output"_a = nb::none(),
      "encoder_sequence_id"_a = nb::none(), "`model`, if any, says whether it is autoregressive.");
  bind_field(type, "mesh", &Context::mesh, "Where the variables live.");
  bind_field(type, "batch_dims", &Context::batch_dims, "The dimensions before the length.");
  bind_field(type, "length_dim", &Context::length_dim, "Its size is 1 in a step of decoding.");
  bind_field(type, "variable_dtype", &Context::variable_dtype, "The variables' types.");
  bind_field(type, "autoregressive", &Context::autoregressive, "Whether the future is hidden.");
  bind_field(type, "sequence_id", &Context::sequence_id, "0 on padding; 1, 2, ... on sequences.");
  bind_field(type, "inputs", &Context::inputs, "The tokens.");
  bind_field(type, "encoder_output", &Context::encoder_output, R"(Along "memory_length".)");
  bind_field(type, "encoder_sequence_id", &Context::encoder_sequence_id, "That of the encoder.");
  type.def_prop_ro("train", &Context::train, "Whether the model is being trained.")
      .def_prop_ro(
          "mode", [](const Context& self) { return self.train() ? "train" : "eval"; },
          R"("train" or "eval".)")
      .def_prop_ro("activation_dtype", &Context::activation_dtype, "The type that layers return.")
      .def_prop_ro("position", &Context::get_position, "Each token's place in its sequence.")
      .def_prop_ro("step_index", &Context::step_index,
                   "In a step of decoding, the index of its token; otherwise None.")
      .def_prop_ro(
          "losses",
          [](const Context& self) { return nb::tuple(nb::cast(std::vector(self.losses))); },
          "The layers' own losses so far.")
      .def(
          "add_loss", [](Context& self, const Tensor& loss) { self.losses.push_back(loss); },
          "loss"_a, "Adds a scalar to the model's loss.")
      .def("get_position", &Context::get_position, "`position`, as Mesh TensorFlow spells it.")
      .def("mask_padding", &Context::mask_padding, "x"_a, "`x`, with zeros on padding.")
      .def("dropout", &Context::dropout, "x"_a, "rate"_a, "Dropout, while training.")
      .def("remember", &Context::remember, "x"_a,
           R"(`x` at every position, along "memory_length" instead of the length.

A step of decoding writes its own entry into a cache, whose entries after `step_index` mean nothing.)");

  nb::class_<TransformerLayer>(
      module, "TransformerLayer",
      "The base of all layers. A subclass defines `call`, and its name is its variables' scope.")
      .def("__init__", [](TransformerLayer* self) { new (self) AbstractLayer(); })
      .def("call", &TransformerLayer::call, "context"_a, "x"_a,
           "The layer's output, without a norm or a residual connection.");
}

void bind_stacks(nb::module_& module) {
  const double epsilon = StackOptions().norm_epsilon;
  nb::class_<LayerStack>(module, "LayerStack",
                         "x += layer(rms_norm(x)) for each layer, `num_layers` times, then a norm.",
                         collectable<LayerStack>())
      .def(
          "__init__",
          [](LayerStack* self, const nb::sequence& layers, Index count, double dropout_rate,
             double norm_epsilon, bool recompute) {
            new (self)
                LayerStack(to_layers(layers), count, {dropout_rate, norm_epsilon, recompute});
          },
          "layers"_a, "num_layers"_a = 1, nb::kw_only(), "dropout_rate"_a = 0.0,
          "norm_epsilon"_a = epsilon, "recompute_grads"_a = false)
      .def("call", &LayerStack::call, "context"_a, "x"_a, "The output, with zeros on padding.");
  module.def(
      "make_layer_stack",
      [](const nb::sequence& layers, Index count) { return LayerStack(to_layers(layers), count); },
      "layers"_a, "num_layers"_a = 6, "A LayerStack with the default settings.");
  nb::class_<FunnelTransformerLayerStack, LayerStack>(module, "FunnelTransformerLayerStack",
                                                      R"(An encoder that shortens the sequence.

Block b has `block_param_size[b]` units of `n_submodules` layers, each applied
`block_repeat_size[b]` times. Blocks after the first pool the sequence after their first layer.)",
                                                      collectable<FunnelTransformerLayerStack>())
      .def(
          "__init__",
          [](FunnelTransformerLayerStack* self, const nb::sequence& layers, Index blocks,
             const Extents& units, const Extents& repeats, Index pooling_size, Text pooling_type,
             Index submodules, double dropout_rate, double norm_epsilon, bool recompute) {
            if (blocks != std::ssize(units)) {
              fail("n_blocks is {}, but block_param_size has {} entries", blocks, units.size());
            }
            new (self) FunnelTransformerLayerStack(
                to_layers(layers), {units, repeats, pooling_size, pooling_type, submodules},
                {dropout_rate, norm_epsilon, recompute});
          },
          "layers"_a, "n_blocks"_a, "block_param_size"_a, "block_repeat_size"_a,
          "pooling_size"_a = 2, nb::kw_only(), "pooling_type"_a = "mean", "n_submodules"_a = 2,
          "dropout_rate"_a = 0.0, "norm_epsilon"_a = epsilon, "recompute_grads"_a = false);
}

std::pair<Tensor, OptionalTensor> as_pair(const ModelOutput& output) {
  return {output.logits, output.loss};
}

template <class Model>
void bind_decode(nb::class_<Model>& type, const char* doc) {
  const DecodeOptions defaults;
  type.def(
      "decode",
      [](const Model& self, const Tensor& inputs, const OptionalTypes& types, Index beam_size,
         double alpha, double temperature, Index top_k, double top_p, std::optional<Index> length,
         const std::optional<Operand>& max_steps, std::optional<int> stop_at_token, bool never_end,
         int bos_id, bool remove_prompts, bool early_stopping) {
        return self.decode(inputs, {types.value_or(VariableDType()), length, max_steps,
                                    stop_at_token, never_end, bos_id, remove_prompts, temperature,
                                    top_k, top_p, beam_size, alpha, early_stopping});
      },
      "inputs"_a, "variable_dtype"_a = nb::none(), "beam_size"_a = 1, "alpha"_a = defaults.alpha,
      "temperature"_a = 0.0, "sampling_keep_top_k"_a = -1, nb::kw_only(),
      "sampling_keep_top_p"_a = 1.0, "max_decode_length"_a = nb::none(), "max_steps"_a = nb::none(),
      "stop_at_token"_a.none() = 1, "never_end"_a = false, "bos_id"_a = 0,
      "remove_partial_sequences"_a = false, "early_stopping"_a = false,
      fmt::format(R"({}

The result is `max_decode_length` long, with zeros after `stop_at_token` or after `max_steps` new
tokens, which may be a fed tensor. A `temperature` of 0 takes the likeliest token. With a
`beam_size` above 1, a beam search maximizes log-probability / (number of new tokens)^alpha.)",
                  doc)
          .c_str());
}

void bind_unitransformer(nb::module_& module, nb::class_<Unitransformer> type) {
  const UnitransformerOptions defaults;
  type.def(
          "__init__",
          [](Unitransformer* self, std::shared_ptr<LayerStack> stack, Index d_model,
             Index input_vocab, std::optional<Index> output_vocab, bool autoregressive,
             Index max_length, bool tied, double label_smoothing, double z_loss, Text name,
             Index vocab_divisor, bool positional) {
            new (self) Unitransformer(
                std::move(stack), {d_model, input_vocab, output_vocab, autoregressive, max_length,
                                   tied, label_smoothing, z_loss, name, vocab_divisor, positional});
          },
          "layer_stack"_a, "d_model"_a = defaults.d_model, "input_vocab_size"_a = 0,
          "output_vocab_size"_a = nb::none(), "autoregressive"_a = true, "max_length"_a = 0,
          "shared_embedding_and_softmax_weights"_a = false, "label_smoothing"_a = 0.0,
          "z_loss"_a = defaults.z_loss, "name"_a = defaults.name, nb::kw_only(),
          "vocab_divisor"_a = defaults.vocab_divisor, "positional_embedding"_a = true)
      .def_prop_ro("model_dim", &Unitransformer::model_dim, R"("d_model".)")
      .def_prop_ro("input_vocab_dim", &Unitransformer::input_vocab_dim, R"("vocab", rounded up.)")
      .def_prop_ro("output_vocab_dim", &Unitransformer::output_vocab_dim, "That of the logits.")
      .def(
          "call_simple",
          [](const Unitransformer& self, const Tensor& inputs, const OptionalTensor& targets,
             bool compute_loss, Text mode, const OptionalTypes& types, const OptionalTensor& id,
             const OptionalTensor& position, Index microbatches) {
            return as_pair(self.call_simple(
                inputs, targets, compute_loss,
                {to_mode(mode), types.value_or(VariableDType()), microbatches}, {id, position}));
          },
          "inputs"_a, "targets"_a.none(), "compute_loss"_a, "mode"_a = "train",
          "variable_dtype"_a = nb::none(), "sequence_id"_a = nb::none(), nb::kw_only(),
          "position"_a = nb::none(), "num_microbatches"_a = 1,
          R"(The logits of all positions, and the loss or None. `mode` is "train" or "eval".

The loss is the sum over the targets above 0, divided by the number of all positions.)")
      .def(
          "sample_autoregressive",
          [](nb::handle_t<Unitransformer> self, nb::handle prompts, nb::handle stop_at_token,
             nb::handle max_steps, nb::handle temperature, nb::handle types,
             const nb::kwargs& options) {
            return nb::cast<Tensor>(self.attr("decode")(
                prompts, types, "stop_at_token"_a = stop_at_token, "max_steps"_a = max_steps,
                "temperature"_a = temperature, **options));
          },
          "partial_sequences"_a, "stop_at_token"_a.none() = 1, "max_steps"_a = nb::none(),
          "temperature"_a = 0.0, "variable_dtype"_a = nb::none(), "options"_a,
          "`decode`, with Mesh TensorFlow's name and order of arguments.");
  bind_decode(type, "Continues each prompt after its last token that isn't 0.");
  module.def("autoregressive_inputs", autoregressive_inputs, "targets"_a,
             "sequence_id"_a = nb::none(), "Each position's token before it, or 0 at a start.");
}

void bind_bitransformer(nb::module_& module) {
  nb::class_<Bitransformer> type(module, "Bitransformer",
                                 "An encoder, which may be a funnel, and a decoder.",
                                 collectable<Bitransformer>());
  type.def(
          "__init__",
          [](Bitransformer* self, const Unitransformer& encoder, const Unitransformer& decoder,
             bool shared) {
            new (self)
                Bitransformer(with_own_reference(encoder), with_own_reference(decoder), shared);
          },
          "encoder"_a, "decoder"_a, "shared_embedding"_a = true)
      .def_prop_ro(
          "encoder", [](const Bitransformer& self) { return with_own_reference(self.encoder()); },
          "The encoder.")
      .def_prop_ro(
          "decoder", [](const Bitransformer& self) { return with_own_reference(self.decoder()); },
          "The decoder.")
      .def(
          "call_simple",
          [](const Bitransformer& self, const Tensor& inputs, const Tensor& targets,
             bool compute_loss, Text mode, const OptionalTypes& types,
             const OptionalTensor& encoder_id, const OptionalTensor& decoder_id,
             const OptionalTensor& encoder_position, const OptionalTensor& decoder_position,
             Index microbatches) {
            return as_pair(
                self.call_simple(inputs, targets, compute_loss,
                                 {to_mode(mode), types.value_or(VariableDType()), microbatches},
                                 {encoder_id, encoder_position}, {decoder_id, decoder_position}));
          },
          "inputs"_a, "targets"_a, "compute_loss"_a, "mode"_a = "train",
          "variable_dtype"_a = nb::none(), "encoder_sequence_id"_a = nb::none(),
          "decoder_sequence_id"_a = nb::none(), nb::kw_only(), "encoder_position"_a = nb::none(),
          "decoder_position"_a = nb::none(), "num_microbatches"_a = 1,
          "The logits of all the targets' positions, and the loss or None.");
  bind_decode(type, "The outputs for `inputs`, which are padded with zeros.");
  module.attr("BitransformerFunnel") = type;
}

}  // namespace

void bind_transformer(nb::module_& module) {
  nb::module_ own = module.def_submodule("transformer", "Transformer layers and models.");
  const nb::class_<Unitransformer> unitransformer(
      own, "Unitransformer",
      "Embeddings, a stack, and logits. Without `output_vocab_size` it is an encoder.",
      collectable<Unitransformer>());
  bind_context(own);
  bind_transformer_layers(own);
  bind_stacks(own);
  bind_unitransformer(own, unitransformer);
  bind_bitransformer(own);
}

}  // namespace einloom::python
