#pragma once

#include "einloom/nn/transformer/context.h"

namespace einloom::transformer {

struct StackOptions {
  /// Of the input, of each layer's output, and of the result.
  double dropout_rate = 0;
  double norm_epsilon = 1e-6;
  /// Whether the backward pass computes each layer again, to save memory.
  bool recompute_grads = false;
};

/// x ← x + layer(rms_norm(x)) for each layer, and then a last norm. Layers see zeros on padding.
class LayerStack {
 public:
  /// `layers` is one block, which occurs `num_layers` times, each with variables of its own.
  explicit LayerStack(Layers layers, Index num_layers = 1, const StackOptions& options = {});
  virtual ~LayerStack() = default;

  Tensor call(Context& context, const Tensor& x) const;
  const Layers& layers() const { return layers_; }

 protected:
  virtual Tensor call_layers(Context& context, Tensor x) const;
  /// One layer with its norm and residual connection, whose variables are under `scope`.
  Tensor call_layer(Context& context, const Tensor& x, const TransformerLayer& layer,
                    const std::string& scope) const;

  Layers layers_;

 private:
  Tensor normalized(const Context& context, const Tensor& x) const;

  Index num_layers_;
  StackOptions options_;
};

struct FunnelOptions {
  /// By block: its units, each with variables of its own, and how often each is applied.
  Extents block_param_size;
  Extents block_repeat_size;
  Index pooling_size = 2;
  /// "mean", "max" or "min".
  std::string pooling_type = "mean";
  /// The layers in a unit.
  Index n_submodules = 2;
};

/// An encoder whose blocks, after the first, pool the sequence after their first layer. A window
/// pools only the tokens of the sequence that it starts in. The context follows the new length.
class FunnelTransformerLayerStack final : public LayerStack {
 public:
  /// `layers` lists one unit, or several that are used in turn.
  FunnelTransformerLayerStack(Layers layers, FunnelOptions funnel,
                              const StackOptions& options = {});

 private:
  Tensor call_layers(Context& context, Tensor x) const override;
  Tensor pool(Context& context, const Tensor& x) const;

  FunnelOptions funnel_;
};

}  // namespace einloom::transformer
