#include "einloom/nn/transformer/moe.h"

#include <algorithm>
#include <cmath>

#include "einloom/base/fail.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/indexing.h"
#include "einloom/ops/random.h"
#include "einloom/ops/reductions.h"
#include "einloom/ops/reshape.h"
#include "einloom/ops/selection.h"
#include "einloom/ops/sequence.h"
#include "einloom/ops/slicing.h"

namespace einloom::transformer {
namespace {

// Each is [groups, tokens, "choice"]. An expert of -1 is none.
struct Routes {
  Tensor expert;
  Tensor gate;
};

Index group_count(Index tokens, Index group_size) {
  Index count = std::max<Index>(tokens / group_size, 1);
  while (tokens % count != 0) ++count;
  return count;
}

Index capacity_of(const MoEOptions& options, const Context& context, Index tokens) {
  if (context.cache) return tokens;
  const double factor =
      context.train() ? options.capacity_factor_train : options.capacity_factor_eval;
  const double share = std::min<double>(tokens * factor / options.num_experts, tokens);
  return std::min(std::max(static_cast<Index>(share), options.min_expert_capacity), tokens);
}

// The router works in float32 or wider, since near ties would flip in a half type.
Tensor probabilities(const MoEOptions& options, const Context& context, const Tensor& x,
                     const Dimension& experts) {
  Tensor input = widen(x);
  if (options.moe_gating == "switch" && context.train() &&
      options.switch_policy_train == "input_jitter" && options.switch_jitter > 0) {
    input = input *
            random_uniform(x.mesh(), x.shape(),
                           {1 - options.switch_jitter, 1 + options.switch_jitter, input.dtype()});
  }
  return softmax(
      context.dense(input, {experts}, {.use_bias = false, .name = options.moe_gating + "_gating"}),
      experts);
}

Routes choose(const MoEOptions& options, const Context& context, const Tensor& p,
              const Dimension& experts) {
  const bool is_switch = options.moe_gating == "switch";
  const Dimension choices{"choice", is_switch ? 1 : 2};
  const auto [best, expert] = top_k(p, experts, choices);
  if (is_switch) return {expert, best};

  const Tensor gate = best / reduce_sum(best, {.reduced_dim = choices});
  const std::string& policy =
      context.train() ? options.second_policy_train : options.second_policy_eval;
  if (policy == "all") return {expert, gate};
  const double threshold =
      context.train() ? options.second_threshold_train : options.second_threshold_eval;
  Tensor goes = equal(range(p.mesh(), choices), 0);
  if (policy == "threshold") goes = logical_or(gate > threshold, goes);
  if (policy == "random") {
    goes =
        logical_or(gate > threshold * random_uniform(p.mesh(), p.shape() - Shape{experts}), goes);
  }
  return {only_where(goes, expert, -1), gate};
}

}  // namespace

MoE1D::MoE1D(MoEOptions options)
    : options_(std::move(options)),
      experts_({options_.hidden_size, options_.dropout_rate, options_.activation}) {
  const int choices = 1 + expect_choice("moe_gating", options_.moe_gating, {"switch", "top_2"});
  if (options_.num_experts < choices) {
    fail("num_experts is {}, but {} gating needs at least {}", options_.num_experts,
         options_.moe_gating, choices);
  }
  expect_positive("group_size", options_.group_size);
  expect_positive("min_expert_capacity", options_.min_expert_capacity);
  expect_rate("switch_jitter", options_.switch_jitter);
  if (!(options_.capacity_factor_train >= 0) || !(options_.capacity_factor_eval >= 0)) {
    fail("the capacity factors {} and {} must be at least 0", options_.capacity_factor_train,
         options_.capacity_factor_eval);
  }
  for (const auto& policy : {options_.second_policy_train, options_.second_policy_eval}) {
    expect_choice("a second_policy", policy, {"all", "none", "threshold", "random"});
  }
  for (const auto& policy : {options_.switch_policy_train, options_.switch_policy_eval}) {
    expect_choice("a switch_policy", policy, {"argmax", "input_jitter"});
  }
}

Tensor MoE1D::call(Context& context, const Tensor& x) const {
  const Shape channels{model_dim(x)};
  const Shape places = x.shape() - channels;
  const Index count = expect_positive("MoE1D: the number of tokens", places.size());
  // The groups take the name of the batch, and so its layout.
  const Dimension groups{places[0].name, group_count(count, options_.group_size)};
  const Dimension tokens{"group", count / groups.size};
  const Dimension experts{"expert_unsplit", options_.num_experts};
  const Dimension room{"expert_capacity", capacity_of(options_, context, tokens.size)};
  const Shape grouped{groups, tokens};
  const Tensor input = reshape(transpose(x, places + channels), grouped + channels);

  Tensor p = probabilities(options_, context, input, experts);
  auto [expert, gate] = choose(options_, context, p, experts);
  if (context.sequence_id) {
    const Tensor real = reshape(broadcast(not_equal(*context.sequence_id, 0), places), grouped);
    expert = only_where(real, expert, -1);
    gate = only_where(real, gate);
    p = only_where(real, p);
  }
  const Tensor first = one_hot(reduce_first(expert, "choice"), experts, {.dtype = p.dtype()});
  const Tensor balance =
      reduce_mean(first, {.reduced_dim = tokens}) * reduce_mean(p, {.reduced_dim = tokens});
  context.losses.push_back(options_.loss_coef * experts.size * experts.size * reduce_mean(balance));

  const Tensor claims =
      reduce_sum(one_hot(expert, experts, {.dtype = DType::Int32}), {.reduced_dim = "choice"});
  const Tensor rank =
      gather(cumsum(claims, tokens, {.exclusive = true}), expert, experts, expert.shape());
  const Dimension slots = combined_dimension({experts, room}, "expert_slots");
  const Tensor slot =
      where(logical_and(expert >= 0, rank < room.size), expert * room.size + rank, -1);
  const Tensor sent = replace_dimensions(
      scatter_add(input, slot, slots, Shape{groups, slots} + channels), slots, {experts, room});

  const Tensor returned = [&] {
    // Where the experts and the batch share a mesh axis, the experts, which come first, keep it.
    const InternalScope internal(x.graph());
    const Dimension split{"experts", experts.size};
    const Tensor received = rename_dimension(
        transpose(sent, Shape{experts, groups, room} + channels), experts, split.name);
    return rename_dimension(experts_.apply(context, received, "expert_hidden", {split}), split,
                            experts.name);
  }();
  const Tensor by_slot =
      replace_dimensions(transpose(returned, sent.shape()), {experts, room}, {slots});
  const Tensor y = reduce_sum(gather(by_slot, slot, slots) * cast(gate, x.dtype()),
                              {.output_shape = grouped + channels});
  return reshape(y, places + channels);
}

}  // namespace einloom::transformer
