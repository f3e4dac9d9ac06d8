#include "einloom/nn/transformer/memory.h"

#include <cmath>

#include "einloom/base/fail.h"
#include "einloom/nn/transformer/positions.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/indexing.h"
#include "einloom/ops/named_einsum.h"
#include "einloom/ops/reshape.h"

namespace einloom::transformer {
namespace {

Tensor source_of(const Context& context, const Tensor& x, bool is_encoder) {
  if (!is_encoder) return x;
  if (!context.encoder_output) {
    fail("an encoder-decoder attention layer needs an encoder_output, as a Bitransformer gives it");
  }
  return cast(*context.encoder_output, x.dtype());
}

Tensor shared(Context& context, const std::string& key, const std::function<Tensor()>& make) {
  const auto found = context.shared_params.find(key);
  if (found != context.shared_params.end()) return found->second;
  return context.shared_params.emplace(key, make()).first->second;
}

}  // namespace

void expect_valid(const RelativeAttention& relative) {
  if (!relative.type) return;
  expect_choice("relative_attention_type", *relative.type, {"bias", "bias_shared", "contextual"});
  expect_positive("relative_attention_num_buckets", relative.num_buckets);
}

Memory::Memory(Context& context, const Tensor& x, bool is_encoder)
    : context_(context), is_encoder_(is_encoder), source_(source_of(context, x, is_encoder)) {}

Tensor Memory::source_position() const {
  if (!is_encoder_) return context_.get_position();
  if (context_.encoder_position) return *context_.encoder_position;
  return range(context_.mesh, source_.shape().get_dim_by_name("memory_length"));
}

// What comes from the encoder is the same at every step, so a loop computes it once, beforehand.
Tensor Memory::keep(const Tensor& projected) const {
  return is_encoder_ ? projected : context_.remember(projected);
}

layers::AttentionOptions Memory::options(const Dimension& key_dim, double dropout_rate) const {
  layers::AttentionOptions options{.length_dim = context_.length_dim,
                                   .key_dim = key_dim,
                                   .dropout_rate = context_.train() ? dropout_rate : 0,
                                   .dropout_broadcast_dims = context_.length_dim};
  const std::optional<Tensor>& own_id = context_.sequence_id;
  if (!is_encoder_) {
    options.causal = context_.autoregressive;
    options.query_offset = context_.step_index();
    if (own_id) {
      options.query_sequence_id = own_id;
      options.memory_sequence_id = rename_dimension(*own_id, context_.length_dim, "memory_length");
    }
  } else if (const std::optional<Tensor>& id = context_.encoder_sequence_id) {
    options.query_sequence_id =
        own_id ? *own_id : ones(context_.mesh, {context_.length_dim}, DType::Int32);
    options.memory_sequence_id = own_id ? *id : to_int32(not_equal(*id, 0));
  }
  return options;
}

Tensor Memory::buckets(Index count) const {
  // Buckets are looked up by distance, so that there is no logarithm for each pair of positions.
  const Dimension distances{"distance", 2 * kMaxRelativeDistance + 1};
  const Tensor by_distance =
      relative_position_bucket(range(context_.mesh, distances) - kMaxRelativeDistance,
                               is_encoder_ || !context_.autoregressive, count);
  Context places = context_;
  if (context_.distances_by_index && !is_encoder_) places.position.reset();
  const Tensor query = to_int32(places.get_position());
  const Tensor key = to_int32(is_encoder_ ? source_position() : places.memory_position());
  const Tensor r = broadcast(key, merge("attention", query.shape(), key.shape())) - query;
  return gather(by_distance, minimum(maximum(r + kMaxRelativeDistance, 0), distances.size - 1),
                distances);
}

std::optional<Tensor> Memory::bias(const RelativeAttention& relative, const Tensor& q,
                                   const Dimension& key_dim, const Heads& heads) const {
  if (!relative.type) return std::nullopt;
  const Dimension bucket_dim{"buckets", relative.num_buckets};
  // Tensors with positions are shared only within one length, which a funnel changes.
  const std::string kind = fmt::format("{} {}", is_encoder_ ? "encoder" : "self", bucket_dim.size);
  const std::string length = fmt::format(" {}", context_.length_dim.size);
  const Tensor bucket =
      shared(context_, "buckets " + kind + length, [&] { return buckets(bucket_dim.size); });
  const auto look_up = [&](const Tensor& table) {
    const Shape pairs{context_.length_dim, bucket.shape().get_dim_by_name("memory_length")};
    const Shape rest = merge("attention", bucket.shape(), table.shape() - Shape{bucket_dim});
    return gather(table, bucket, bucket_dim, rest - pairs + pairs);
  };

  if (*relative.type == "contextual") {
    // Query heads that the logits lack are summed over, as talking heads' mixing does.
    const Shape summed = (heads.queries - heads.logits) + Shape{key_dim};
    const Tensor kernel =
        context_.variable("relative_attention_ak/kernel", heads.stored + summed + Shape{bucket_dim},
                          initializers::truncated_normal(0, 1 / std::sqrt(summed.size())));
    return look_up(einsum({q, reshape(kernel, heads.logits + summed + Shape{bucket_dim})},
                          (q.shape() - heads.queries - summed) + heads.logits + Shape{bucket_dim}));
  }
  const auto new_table = [&] {
    // The stored type, so that the gradients of all the pairs in a bucket add up in it.
    const Tensor table = stored_variable(
        context_.variable("relative_attention_bias", heads.stored + Shape{bucket_dim}));
    return reshape(table, heads.logits + Shape{bucket_dim});
  };
  if (*relative.type == "bias") return look_up(new_table());
  const std::string table_key = "bias " + kind + to_string(heads.logits);
  return shared(context_, table_key + length,
                [&] { return look_up(shared(context_, table_key, new_table)); });
}

}  // namespace einloom::transformer
