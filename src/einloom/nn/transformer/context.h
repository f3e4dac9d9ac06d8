#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "einloom/nn/dense.h"
#include "einloom/nn/settings.h"
#include "einloom/prim/overwrite.h"

namespace einloom::transformer {

enum class Mode : std::uint8_t { Train, Eval };

/// What the layers remember between the steps of decoding.
struct Cache {
  /// "memory_length", with room for the longest result.
  Dimension length;
  /// In a step: its place in the cache, a scalar or one per example. Absent while the prompt is
  /// read.
  std::optional<Tensor> index;
  /// In the order of the calls of Context::remember. A step replaces each in turn.
  std::vector<Tensor> states;
  /// In a step of a beam search: the beam that each continues, whose entries it takes over.
  std::optional<prim::Reordering> reordering;
  std::size_t used = 0;
};

/// All that a layer knows apart from its input, which is [batch_dims…, length_dim, "d_model"]. In a
/// step of decoding, the length is 1.
struct Context {
  Mesh mesh;
  Shape batch_dims;
  Dimension length_dim;
  VariableDType variable_dtype;
  Mode mode = Mode::Train;
  /// Whether no position may depend on later ones.
  bool autoregressive = false;

  /// Each token's place in its own sequence; by default its index.
  std::optional<Tensor> position;
  /// 0 on padding, and 1, 2, … for the sequences that are packed into a row.
  std::optional<Tensor> sequence_id;
  /// The tokens.
  std::optional<Tensor> inputs;
  /// These have the dimension "memory_length".
  std::optional<Tensor> encoder_output;
  std::optional<Tensor> encoder_sequence_id;
  std::optional<Tensor> encoder_position;

  /// Scalars that the model adds to its loss.
  std::vector<Tensor> losses;
  /// Tensors that several layers use, by a name of their choice.
  std::map<std::string, Tensor> shared_params;
  /// Present while decoding.
  std::optional<Cache> cache;
  /// Whether the relative terms of self-attention go by index instead of `position`. Within a
  /// packed sequence the distances are the same, and one table of them serves every row.
  bool distances_by_index = false;

  bool train() const { return mode == Mode::Train; }
  DType activation_dtype() const { return variable_dtype.activation_dtype; }
  /// The index of the only token, in a step of decoding.
  std::optional<Tensor> step_index() const { return cache ? cache->index : std::nullopt; }
  Tensor get_position() const;
  /// `x`, with zeros on padding.
  Tensor mask_padding(const Tensor& x) const;

  /// `x` at every position, along "memory_length" instead of the length. This is all that a layer
  /// needs to look at other positions, while decoding too: a step writes its own entry into the
  /// cache, whose later entries mean nothing.
  Tensor remember(const Tensor& x);
  /// The dimension that `remember` gives, and the positions along it.
  Dimension memory_length() const;
  Tensor memory_position() const;

  /// A variable in this context's types.
  Tensor variable(const std::string& name, const Shape& shape, Initializer initializer = {}) const;
  /// layers::dense in this context's types.
  Tensor dense(const Tensor& x, const Shape& new_dims, layers::DenseOptions options) const;
  /// While training; one draw serves a whole row's length.
  Tensor dropout(const Tensor& x, double rate) const;
};

/// A layer holds only its settings. Its variables belong to the scope in which it is called, so one
/// object can serve many places in a stack.
class TransformerLayer {
 public:
  virtual ~TransformerLayer() = default;

  /// Has no norm and no residual connection: the stack adds them.
  virtual Tensor call(Context& context, const Tensor& x) const = 0;
  /// The scope of its variables in a stack.
  virtual std::string name() const = 0;
};

using Layers = std::vector<std::shared_ptr<const TransformerLayer>>;

/// The dimension "d_model" of `x`.
const Dimension& model_dim(const Tensor& x);

/// `where`, with the dimensions of `x` in their order.
Tensor only_where(const Tensor& condition, const Tensor& x, const Operand& otherwise = 0);

}  // namespace einloom::transformer
