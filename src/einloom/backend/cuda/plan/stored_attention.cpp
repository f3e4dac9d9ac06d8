#include "einloom/backend/cuda/plan/attention.h"
#include "einloom/backend/cuda/plan/loop.h"
#include "einloom/backend/cuda/plan/product.h"

namespace einloom::cuda {
namespace {

constexpr int kQueriesPerBlock = 4;  // As in kernels/attention_rows.cuh.

class StoredAttention {
 public:
  StoredAttention(Recipe& recipe, const PlacedAttention& attention)
      : recipe_(recipe),
        attention_(attention),
        spec_(attention.spec),
        writer_("attention_rows", "attention_rows.cuh",
                static_cast<double>(count_of(attention.extents, plane({})))) {}

  void plan() {
    const std::vector<Operand>& x = attention_.inputs;
    const std::vector<Operand>& y = attention_.outputs;
    const Loops& key_heads = attention_.key_heads;
    const Loops& softmax_heads = attention_.softmax_heads;
    const Loops& value_heads = attention_.value_heads;
    const Loops keys = plane(joined({key_heads, {attention_.key}}));
    const Loops values = plane(joined({value_heads, {attention_.value}}));

    const Operand products = table("products", DType::Float32, key_heads);
    const Operand weights = table("weights", attention_.dtype(), value_heads);
    multiply(keys, x[0], x[1], products);
    if (spec_.pass == PlacedAttention::Pass::Forward) {
      launch_rows();
      return multiply(values, weights, x[2], y[0]);
    }
    const Operand weight_slopes = table("weight_slopes", DType::Float32, value_heads);
    const Operand probabilities = table("probabilities", DType::Float32, softmax_heads);
    const Operand logit_slopes = table("logit_slopes", DType::Float32, softmax_heads);
    const Operand product_slopes = table("product_slopes", attention_.dtype(), key_heads);
    multiply(values, x.back(), x[2], weight_slopes);
    launch_rows();
    if (spec_.pass == PlacedAttention::Pass::BiasBackward) {
      return plan_sum(recipe_, only(plane(softmax_heads)), {logit_slopes}, y[0], DType::Float32);
    }
    multiply(keys, product_slopes, x[1], y[0]);
    multiply(keys, product_slopes, x[0], y[1]);
    multiply(values, weights, x.back(), y[2]);
    if (spec_.logits_mixing)
      multiply(plane(joined({key_heads, softmax_heads})), products, logit_slopes, y[3]);
    if (spec_.weights_mixing)
      multiply(plane(joined({softmax_heads, value_heads})), probabilities, weight_slopes, y.back());
  }

 private:
  Loops plane(const Loops& heads) const {
    return joined({attention_.batch, heads, {attention_.query, attention_.memory}});
  }
  std::vector<Loops> point(const Loops& heads) const {
    return {attention_.batch, heads, {attention_.query}, {attention_.memory}};
  }
  Extents only(const Loops& loops) const {
    Extents extents(attention_.extents.size(), 1);
    for (const int loop : loops) extents[loop] = attention_.extents[loop];
    return extents;
  }

  Operand table(std::string_view name, DType dtype, const Loops& heads) {
    Operand operand = recipe_.scratch(dtype, attention_.extents, plane(heads));
    attention_.write_operand(writer_, name, operand, point(heads));
    return operand;
  }

  void multiply(const Loops& loops, const Operand& lhs, const Operand& rhs, const Operand& out) {
    recipe_.with_temporaries(
        [&] { plan_product(recipe_, only(loops), lhs, rhs, out, DType::Float32); });
  }

  void launch_rows() {
    const Extents& extents = attention_.extents;
    const Index key_heads = count_of(extents, attention_.key_heads);
    const Index softmax_heads = count_of(extents, attention_.softmax_heads);
    const Index value_heads = count_of(extents, attention_.value_heads);
    attention_.write_rules(writer_, point(attention_.value_heads));
    if (spec_.bias) {
      attention_.write_operand(writer_, "bias", attention_.inputs[*spec_.bias],
                               point(attention_.softmax_heads));
    } else {
      writer_.member("float bias(Count, Count, Count, Count) const {{ return 0; }}");
    }
    const auto write_mixing = [&](std::string_view name, std::optional<int> input,
                                  const Loops& from, const Loops& to) {
      if (input)
        return attention_.write_operand(writer_, name, attention_.inputs[*input],
                                        {attention_.batch, from, to});
      writer_.member("float {}(Count, Count from, Count to) const {{ return from == to; }}", name);
    };
    write_mixing("logits_mixing", spec_.logits_mixing, attention_.key_heads,
                 attention_.softmax_heads);
    write_mixing("weights_mixing", spec_.weights_mixing, attention_.softmax_heads,
                 attention_.value_heads);
    writer_.member("static constexpr int kKeyHeads = {}, kSoftmaxHeads = {}, kValueHeads = {};",
                   key_heads, softmax_heads, value_heads);
    writer_.member("static constexpr bool kIsBackward = {};",
                   spec_.pass != PlacedAttention::Pass::Forward);
    // The first mixing's gradient takes the products unscaled.
    writer_.member("static constexpr float kLogitSlopeFactor = {};",
                   spec_.pass == PlacedAttention::Pass::Backward ? "kScale" : "1");
    writer_.line("AttentionRow<Call>(*this).run();");
    const Index shared =
        4 * (round_up(key_heads * softmax_heads, 4) + round_up(softmax_heads * value_heads, 4));
    writer_.launch(recipe_,
                   count_of(extents, attention_.batch) *
                       divide_up(extents[attention_.query], kQueriesPerBlock),
                   32 * kQueriesPerBlock, static_cast<int>(shared));
  }

  Recipe& recipe_;
  const PlacedAttention& attention_;
  const prim::AttentionSpec& spec_;
  KernelWriter writer_;
};

}  // namespace

void plan_stored_attention(Recipe& recipe, const PlacedAttention& attention) {
  StoredAttention(recipe, attention).plan();
}

}  // namespace einloom::cuda
