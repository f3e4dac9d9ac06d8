#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "einloom/ir/primitive.h"

namespace einloom::prim {

/// What a factor of attention indexes: any of these bits, or none for a batch-like factor.
enum AttentionAxis : std::uint8_t {
  kQueryAxis = 1,
  kMemoryAxis = 2,
  kKeyAxis = 4,
  kValueAxis = 8,
  kKeyHeadAxis = 16,      ///< Heads before the first mixing.
  kSoftmaxHeadAxis = 32,  ///< Between the two.
  kValueHeadAxis = 64,    ///< After the second.
};

/// The first operands are the queries, keys and values; the numbers here say where the others are.
/// A backward pass has the result's gradient as one more operand, and computes the weights again.
struct AttentionSpec {
  enum class Pass : std::uint8_t {
    Forward,
    Backward,      ///< Gives the gradients of q, k, v and the mixings, with every batch factor.
    BiasBackward,  ///< Gives that of the bias, summed over the batch factors that it lacks.
  };
  /// A query sees a key only if low <= operand[query + 1] - operand[query] <= high, in int32.
  struct Band {
    int query;
    Index low;
    Index high;

    bool operator==(const Band&) const = default;
  };

  Pass pass = Pass::Forward;
  std::vector<std::uint8_t> axes;  ///< By factor.
  double scale = 1;
  // These three are float32.
  std::optional<int> bias;
  std::optional<int> logits_mixing;
  std::optional<int> weights_mixing;
  std::vector<Band> bands;
  std::optional<int> dropout_key;
  double dropout_rate = 0;
  Extents draw_strides;  ///< By factor: they number the dropout's draws.

  bool operator==(const AttentionSpec&) const = default;
};

/// Attention that never stores all its logits. Its gradients come from the layer that makes it.
class Attention : public Primitive {
 public:
  explicit Attention(AttentionSpec spec) : spec(std::move(spec)) {}
  std::string_view name() const override {
    return spec.pass == AttentionSpec::Pass::Forward ? "attention" : "attention_gradient";
  }

  const AttentionSpec spec;
};

}  // namespace einloom::prim
