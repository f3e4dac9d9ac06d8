#include "einloom/nn/transformer/models.h"

#include <algorithm>
#include <cmath>

#include "einloom/base/fail.h"
#include "einloom/nn/embedding.h"
#include "einloom/nn/losses.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/indexing.h"
#include "einloom/ops/named_einsum.h"
#include "einloom/ops/reductions.h"
#include "einloom/ops/reshape.h"
#include "einloom/ops/sequence.h"
#include "einloom/ops/slicing.h"

namespace einloom::transformer {
namespace {

const Dimension& length_of(const Tensor& tokens) {
  if (!is_integer(tokens.dtype())) {
    fail<TypeError>("the tokens {} are {}, not integers", to_string(tokens),
                    name_of(tokens.dtype()));
  }
  if (tokens.shape().ndims() == 0) fail("the tokens {} have no length", to_string(tokens));
  return tokens.shape().dims().back();
}

Dimension vocab_dim(Index size, Index divisor) {
  return {"vocab", (size - 1) / divisor * divisor + divisor};
}

Tensor table(const Context& context, const std::string& name, const Dimension& rows,
             const Dimension& columns) {
  const auto shared = context.shared_params.find(name);
  if (shared != context.shared_params.end()) return shared->second;
  return layers::embedding_weights(context.mesh, rows, columns, context.variable_dtype, name);
}

Packing with_padding(Packing packing, const Tensor& tokens) {
  if (!packing.sequence_id) packing.sequence_id = to_int32(not_equal(tokens, 0));
  return packing;
}

}  // namespace

Tensor autoregressive_inputs(const Tensor& targets, const std::optional<Tensor>& sequence_id) {
  const Dimension& length = length_of(targets);
  Tensor before = abs(shift(targets, 1, length, false));
  if (!sequence_id) return before;
  const Tensor continues = equal(shift(*sequence_id, 1, length, false), *sequence_id);
  return only_where(continues, before);
}

Unitransformer::Unitransformer(std::shared_ptr<const LayerStack> layer_stack,
                               UnitransformerOptions options)
    : layer_stack_(std::move(layer_stack)), options_(std::move(options)) {
  if (layer_stack_ == nullptr) fail("Unitransformer: the layer stack is null");
  expect_positive("d_model", options_.d_model);
  expect_positive("input_vocab_size", options_.input_vocab_size);
  expect_positive("output_vocab_size", options_.output_vocab_size.value_or(1));
  expect_positive("vocab_divisor", options_.vocab_divisor);
  expect_rate("label_smoothing", options_.label_smoothing);
  if (options_.positional_embedding) expect_positive("max_length", options_.max_length);
  if (options_.shared_embedding_and_softmax_weights && options_.output_vocab_size &&
      input_vocab_dim() != output_vocab_dim()) {
    fail("shared_embedding_and_softmax_weights needs one vocabulary, not sizes {} and {}",
         options_.input_vocab_size, *options_.output_vocab_size);
  }
}

Dimension Unitransformer::input_vocab_dim() const {
  return vocab_dim(options_.input_vocab_size, options_.vocab_divisor);
}

Dimension Unitransformer::output_vocab_dim() const {
  if (!options_.output_vocab_size) fail(R"(model "{}" has no output_vocab_size)", options_.name);
  return vocab_dim(*options_.output_vocab_size, options_.vocab_divisor);
}

Context Unitransformer::context_for(const Tensor& tokens, const CallOptions& options,
                                    const Packing& packing) const {
  const Dimension& length = length_of(tokens);
  for (const std::optional<Tensor>& marks : {packing.sequence_id, packing.position}) {
    if (marks) expect_within("sequence_id and position", marks->shape(), tokens.shape());
  }
  return {.mesh = tokens.mesh(),
          .batch_dims = tokens.shape() - Shape{length},
          .length_dim = length,
          .variable_dtype = options.variable_dtype,
          .mode = options.mode,
          .autoregressive = options_.autoregressive,
          .position = packing.position,
          .sequence_id = packing.sequence_id,
          .distances_by_index = !options_.positional_embedding};
}

Tensor Unitransformer::embedding_table(const Context& context) const {
  return table(context, "embedding", input_vocab_dim(), model_dim());
}

Tensor Unitransformer::position_table(const Context& context) const {
  return table(context, "positional_embedding", {"max_length", options_.max_length}, model_dim());
}

Tensor Unitransformer::call(Context& context, const Tensor& inputs) const {
  const VariableScope scope(options_.name);
  context.inputs = inputs;
  const Tensor embeddings = embedding_table(context);
  Tensor x = layers::embedding_lookup(embeddings, inputs);
  if (options_.positional_embedding) {
    const Index length = context.memory_length().size;
    if (!context.position && length > options_.max_length) {
      fail(R"(the length is {}, but model "{}" has a max_length of {})", length, options_.name,
           options_.max_length);
    }
    x = x + layers::embedding_lookup(position_table(context), context.get_position());
  }
  Tensor h = layer_stack_->call(context, x);
  if (!options_.output_vocab_size) return h;
  if (!options_.shared_embedding_and_softmax_weights) {
    return context.dense(h, {output_vocab_dim()},
                         {.reduced_dims = model_dim(), .use_bias = false, .name = "logits"});
  }
  return einsum({h * (1 / std::sqrt(options_.d_model)), embeddings},
                h.shape() - Shape{model_dim()} + Shape{output_vocab_dim()});
}

Tensor Unitransformer::loss(const Context& context, const Tensor& logits,
                            const std::optional<Tensor>& targets, Index num_microbatches) const {
  expect_positive("num_microbatches", num_microbatches);
  std::vector<Tensor> terms = context.losses;
  for (const Tensor& term : terms) {
    if (term.shape().ndims() > 0) fail("a layer's loss must be a scalar, not {}", to_string(term));
  }
  if (options_.output_vocab_size) {
    if (!targets) fail("call_simple: there are no targets to compute the loss from");
    length_of(*targets);
    const Dimension vocab = output_vocab_dim();
    const double spread = options_.label_smoothing / vocab.size;
    const Tensor wanted = spread == 0 ? *targets
                                      : one_hot(*targets, vocab,
                                                {1 - options_.label_smoothing + spread, spread,
                                                 accumulator_type(logits.dtype())});
    const Tensor each = layers::softmax_cross_entropy_with_logits(
        logits, wanted, vocab, context.train() ? options_.z_loss : 0);
    terms.push_back(reduce_mean(context.mask_padding(where(*targets > 0, each, 0))));
  }
  const Tensor total = terms.empty() ? zeros(context.mesh, {}) : add_n(terms);
  return num_microbatches == 1 ? total : total / num_microbatches;
}

ModelOutput Unitransformer::call_simple(const Tensor& inputs, const std::optional<Tensor>& targets,
                                        bool compute_loss, const CallOptions& options,
                                        const Packing& packing) const {
  Context context = context_for(inputs, options, packing);
  ModelOutput output{call(context, inputs)};
  if (compute_loss) output.loss = loss(context, output.logits, targets, options.num_microbatches);
  return output;
}

Tensor Unitransformer::decode(const Tensor& prompts, const DecodeOptions& options) const {
  return continue_from(context_for(prompts, {Mode::Eval, options.variable_dtype}, {}),
                       to_int32(prompts), options);
}

Tensor Unitransformer::continue_from(const Context& context, const std::optional<Tensor>& prompts,
                                     const DecodeOptions& options) const {
  if (!options_.autoregressive || !options_.output_vocab_size) {
    fail(R"(model "{}" can't decode: it must be autoregressive, and have an output_vocab_size)",
         options_.name);
  }
  const Dimension& given = context.length_dim;
  const Dimension room{"memory_length", options.max_decode_length.value_or(given.size)};
  if (room.size < expect_positive("the length", given.size)) {
    fail("max_decode_length is {}, but the prompts are padded to {}", room.size, given.size);
  }

  // The prompts are read all at once. Without any, this only finds the states' shapes.
  const Tensor ids =
      prompts ? *prompts : zeros(context.mesh, context.batch_dims + Shape{given}, DType::Int32);
  const Tensor index = range(context.mesh, given);
  Context reading = context;
  reading.cache = Cache{room};
  call(reading, shift(ids, 1, given, false) + where(equal(index, 0), options.bos_id, 0));
  Cache first = reading.cache.value_or(Cache());
  if (!prompts) {
    for (Tensor& state : first.states) state = zeros_like(state);
  }

  const auto step = [&](const Tensor& previous, Cache& cache) {
    Context stepping = context;
    stepping.batch_dims = previous.shape();
    stepping.length_dim.size = 1;
    stepping.cache = cache;
    const Shape one{stepping.length_dim};
    const Tensor logits = call(stepping, broadcast(previous, previous.shape() + one));
    cache = stepping.cache.value_or(cache);
    return reduce_first(logits, one[0]);
  };
  const Tensor start =
      prompts ? reduce_max(where(not_equal(ids, 0), index + 1, 0), {.reduced_dim = given})
              : zeros(context.mesh, {}, DType::Int32);
  return transformer::decode({pad(ids, {0, room.size - given.size}, given), start, first, step,
                              *options_.output_vocab_size},
                             options);
}

Bitransformer::Bitransformer(Unitransformer encoder, Unitransformer decoder, bool shared_embedding)
    : encoder_(std::move(encoder)),
      decoder_(std::move(decoder)),
      shared_embedding_(shared_embedding) {
  if (encoder_.options_.name == decoder_.options_.name) {
    fail(R"(Bitransformer: both sides have the name "{}", so they would share their variables)",
         encoder_.options_.name);
  }
  if (encoder_.options_.output_vocab_size || !decoder_.options_.output_vocab_size) {
    fail("Bitransformer: the decoder must have an output_vocab_size, and the encoder none");
  }
  if (shared_embedding && (encoder_.input_vocab_dim() != decoder_.input_vocab_dim() ||
                           encoder_.model_dim() != decoder_.model_dim())) {
    fail("Bitransformer: shared_embedding needs one input_vocab_size and d_model on both sides");
  }
}

void Bitransformer::encode(const Tensor& inputs, const CallOptions& options, Packing packing,
                           Context& decoding) const {
  Context context = encoder_.context_for(inputs, options, with_padding(std::move(packing), inputs));
  if (shared_embedding_) {
    const VariableScope scope("shared");
    const UnitransformerOptions& first = encoder_.options_;
    const UnitransformerOptions& second = decoder_.options_;
    context.shared_params.emplace("embedding", encoder_.embedding_table(context));
    if (first.positional_embedding && second.positional_embedding &&
        first.max_length == second.max_length) {
      context.shared_params.emplace("positional_embedding", encoder_.position_table(context));
    }
    decoding.shared_params = context.shared_params;
  }
  const Tensor output = encoder_.call(context, inputs);
  const auto as_memory = [&](const std::optional<Tensor>& x) -> std::optional<Tensor> {
    if (!x) return std::nullopt;
    return rename_dimension(*x, context.length_dim, "memory_length");
  };
  decoding.encoder_output = as_memory(output);
  decoding.encoder_sequence_id = as_memory(context.sequence_id);
  decoding.encoder_position = as_memory(context.position);
  decoding.losses = context.losses;
}

ModelOutput Bitransformer::call_simple(const Tensor& inputs, const Tensor& targets,
                                       bool compute_loss, const CallOptions& options,
                                       const Packing& encoder_packing,
                                       const Packing& decoder_packing) const {
  Context context = decoder_.context_for(targets, options, with_padding(decoder_packing, targets));
  encode(inputs, options, encoder_packing, context);
  ModelOutput output{decoder_.call(context, autoregressive_inputs(targets, context.sequence_id))};
  if (compute_loss) {
    output.loss = decoder_.loss(context, output.logits, targets, options.num_microbatches);
  }
  return output;
}

Tensor Bitransformer::decode(const Tensor& inputs, const DecodeOptions& options) const {
  const CallOptions evaluating{Mode::Eval, options.variable_dtype};
  Context context = decoder_.context_for(inputs, evaluating, {});
  Index usual = context.length_dim.size * 3 / 2 + 10;
  if (decoder_.options_.positional_embedding) usual = std::min(usual, decoder_.options_.max_length);
  context.length_dim.size =
      expect_positive("max_decode_length", options.max_decode_length.value_or(usual));
  encode(inputs, evaluating, {}, context);
  return decoder_.continue_from(context, std::nullopt, options);
}

}  // namespace einloom::transformer
