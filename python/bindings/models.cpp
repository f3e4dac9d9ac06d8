#include <nanobind/stl/filesystem.h>

#include "bindings.h"
#include "einloom/models/byte_model.h"
#include "einloom/models/t5.h"
#include "einloom/models/text_data.h"
#include "graph_casters.h"
#include "ranks.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

using models::ByteModel;
using models::ModelConfig;
using models::Sampling;
using models::T5;
using models::TextData;
using models::TrainingConfig;
using models::TrainingStep;

void bind_settings(nb::module_& module) {
  nb::class_<ModelConfig>(module, "ModelConfig", "The table [model] of `einloom train`.")
      .def(nb::init<>())
      .def_rw("length", &ModelConfig::length, "The most bytes that the model sees.")
      .def_rw("d_model", &ModelConfig::d_model, "The width of the residual stream.")
      .def_rw("num_layers", &ModelConfig::num_layers, "Pairs of attention and feed-forward layers.")
      .def_rw("num_heads", &ModelConfig::num_heads, "Attention heads.")
      .def_rw("key_value_size", &ModelConfig::key_value_size, "The width of a head.")
      .def_rw("d_ff", &ModelConfig::d_ff, "The width of a feed-forward layer.")
      .def_rw("activation", &ModelConfig::activation, "With two, the layer is gated.")
      .def_rw("attention", &ModelConfig::attention, "plain, local or talking_heads.")
      .def_rw("radius", &ModelConfig::radius, "The bytes that local attention sees.")
      .def_rw("positions", &ModelConfig::positions, "rotary, relative or learned.")
      .def_rw("num_experts", &ModelConfig::num_experts, "Above 0, a switch mixture of experts.");

  using Config = TrainingConfig;
  nb::class_<Config>(module, "TrainingConfig", "The table [training] of `einloom train`.")
      .def(nb::init<>())
      .def_rw("steps", &Config::steps, "Of the whole run.")
      .def_rw("batch_size", &Config::batch_size, "Sequences in a step, over all processors.")
      .def_rw("optimizer", &Config::optimizer, "adamw or adafactor.")
      .def_rw("learning_rate", &Config::learning_rate, "At its peak.")
      .def_rw("warmup", &Config::warmup, "The first steps, or their share, while the rate rises.")
      .def_rw("decay", &Config::decay, "The last steps, or their share, while the rate falls.")
      .def_rw("weight_decay", &Config::weight_decay, "For adamw.")
      .def_rw("clip_norm", &Config::clip_norm, "The largest norm of the gradient; 0 for any.")
      .def_rw("dropout_rate", &Config::dropout_rate, "Of each layer's output.")
      .def_rw("dtype", &Config::dtype, "Of the activations: float32 or bfloat16.")
      .def_rw("seed", &Config::seed, "Of the first weights, the batches and dropout.")
      .def_rw("held_out", &Config::held_out, "The share at the end of each file not to train on.")
      .def_rw("evaluation_bytes", &Config::evaluation_bytes, "The most that an evaluation reads.")
      .def_rw("evaluate_every", &Config::evaluate_every, "Steps between evaluations.")
      .def_rw("save_every", &Config::save_every, "Steps between checkpoints.");

  const Sampling usual;
  nb::class_<Sampling>(module, "Sampling", "How tokens are chosen; by default, greedily.")
      .def(nb::init<double, Index, double, Index, double>(), nb::kw_only(),
           "temperature"_a = usual.temperature, "top_k"_a = usual.top_k, "top_p"_a = usual.top_p,
           "beam_size"_a = usual.beam_size, "length_penalty"_a = usual.length_penalty);
}

void bind_byte_model(nb::module_& module) {
  nb::class_<TextData>(module, "TextData", "Batches of the bytes of texts.")
      .def(nb::init<const std::vector<std::string>&, double, Index, Index>(), "texts"_a,
           "held_out"_a, "batch_size"_a, "length"_a)
      .def("training_batch", &TextData::training_batch, "seed"_a, "step"_a,
           "Stretches of the training text that depend only on the arguments.")
      .def("held_out_batches", &TextData::held_out_batches, "most_bytes"_a,
           "The held-out text, or evenly spaced stretches of it, padded with zeros.")
      .def_prop_ro("training_bytes", &TextData::training_bytes, "The size of the training text.")
      .def_prop_ro("held_out_bytes", &TextData::held_out_bytes, "The size of the held-out text.");

  const auto copy = nb::rv_policy::copy;
  nb::class_<TrainingStep>(module, "TrainingStep", R"(Tensors that take the feed "tokens".)")
      .def_ro("step", &TrainingStep::step, copy, "The global step.")
      .def_ro("learning_rate", &TrainingStep::learning_rate, copy, "At this step.")
      .def_ro("loss", &TrainingStep::loss, copy, "In bits per byte.")
      .def_ro("updates", &TrainingStep::updates, copy, "One step of the optimizer.")
      .def_ro("bits", &TrainingStep::bits, copy, "What the model needs to encode the batch.")
      .def_ro("bytes", &TrainingStep::bytes, copy, "The batch's size without its padding.");

  nb::class_<ByteModel>(module, "ByteModel", "A Transformer that predicts the next byte.")
      .def(nb::init<const Mesh&, ModelConfig>(), "mesh"_a, "config"_a)
      .def("training_step", &ByteModel::training_step, "training"_a,
           "Adds the loss, the optimizer and the evaluation to the graph.")
      .def(
          "generate",
          [](ByteModel& self, const Runtime& runtime, const std::string& prompt, Index count,
             const Sampling& sampling) {
            std::string text;
            {
              const LongCall long_call;
              text = self.generate(runtime, prompt, count, sampling);
            }
            return nb::bytes(text.data(), text.size());
          },
          "runtime"_a, "prompt"_a, "count"_a, "sampling"_a = Sampling(),
          "The `count` bytes that follow the prompt.");
}

void bind_t5(nb::module_& module) {
  nb::class_<T5>(module, "T5", "T5 or Flan-T5, from a folder in Hugging Face's format.")
      .def(nb::init<const Mesh&, const io::Path&>(), "mesh"_a, "folder"_a)
      .def("restore", &T5::restore, "runtime"_a, nb::call_guard<LongCall>(), "Reads the weights.")
      .def_prop_ro("model", &T5::model, "The Bitransformer, for the logits and the loss.")
      .def("generate", &T5::generate, "runtime"_a, "prompts"_a, "max_new_tokens"_a,
           "sampling"_a = Sampling(), nb::call_guard<LongCall>(),
           "The tokens that answer each prompt, with the end token if it got that far.");
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::module_ models = module.def_submodule("models", "The models of the command line.");
  bind_settings(models);
  bind_byte_model(models);
  bind_t5(models);
}

}  // namespace einloom::python
