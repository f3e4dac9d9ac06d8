#pragma once

// Layer i keeps its variables under "layer_i/": "kernel" [input, gate, units], "recurrent_kernel"
// [_units, gate, units] and "bias" [gate, units]. The gate is a dimension of its own, so the
// weights mean the same however the units are split.

#include <optional>
#include <string>
#include <vector>

#include "einloom/ir/tensor.h"

namespace einloom::layers {

struct RecurrentOptions {
  int num_layers = 1;
  /// By default zeros. Laid out as Recurrence::states is.
  std::vector<Tensor> initial_states;
  bool use_bias = true;
  /// One per layer; by default all are on the input's.
  std::vector<Mesh> meshes;
  bool reverse = false;
  std::optional<std::string> name;
};

struct Recurrence {
  Tensor outputs;  ///< The last layer's, with `units_dim` in place of x's last dimension.
  std::vector<Tensor> states;  ///< After the last step, layer by layer: h and, for an LSTM, c.
};

/// The gates are i, f, g, o: c' = σ(f)·c + σ(i)·tanh(g), and h' = σ(o)·tanh(c').
Recurrence lstm(const Tensor& x, const DimensionRef& time_dim, const Dimension& units_dim,
                const RecurrentOptions& options = {});

/// The gates are r, z, n, as in PyTorch and cuDNN: r scales the recurrent part of n after its
/// "recurrent_bias" [units] is added, and h' = z·h + (1 - z)·n.
Recurrence gru(const Tensor& x, const DimensionRef& time_dim, const Dimension& units_dim,
               const RecurrentOptions& options = {});

}  // namespace einloom::layers
