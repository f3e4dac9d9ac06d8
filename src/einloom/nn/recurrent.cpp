#include "einloom/nn/recurrent.h"

#include <cmath>

#include "einloom/base/fail.h"
#include "einloom/nn/settings.h"
#include "einloom/nn/weights.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/loops.h"
#include "einloom/ops/named_einsum.h"
#include "einloom/ops/reshape.h"
#include "einloom/ops/slicing.h"
#include "einloom/ops/variables.h"

namespace einloom::layers {
namespace {

// What a cell gets at each step: the input's and the state's contributions to the gates.
struct Step {
  const Tensors& state;
  const Tensor& driven;
  const Tensor& recurrent;
  const Dimension& gate;
  const Dimension& units;
  bool use_bias;
};

struct Cell {
  const char* name;
  Index gates;
  std::size_t states;
  Tensors (*advance)(const Step&);
};

Tensor weights(const Tensor& like, const std::string& name, const Shape& shape,
               const Initializer& initializer) {
  return get_variable(like.mesh(), name, shape,
                      {accumulator_type(like.dtype()), like.dtype(), initializer});
}

Tensors advance_lstm(const Step& step) {
  const Tensors gates = unstack(step.driven + step.recurrent, step.gate);
  const Tensor c = sigmoid(gates[1]) * step.state[1] + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(c), c};
}

Tensors advance_gru(const Step& step) {
  const Tensors driven = unstack(step.driven, step.gate);
  Tensors recurrent = unstack(step.recurrent, step.gate);
  if (step.use_bias) {
    recurrent[2] =
        recurrent[2] + weights(step.driven, "recurrent_bias", {step.units}, initializers::zeros());
  }
  const Tensor candidate = tanh(driven[2] + sigmoid(driven[0] + recurrent[0]) * recurrent[2]);
  return {candidate + sigmoid(driven[1] + recurrent[1]) * (step.state[0] - candidate)};
}

ScanResult run_layer(const Cell& cell, const Tensor& x, const Dimension& time,
                     const Dimension& units, const Tensors& initial,
                     const RecurrentOptions& options) {
  const Dimension& features = x.shape().dims().back();
  const Shape batch = x.shape() - Shape{time, features};
  const Dimension gate{(batch + Shape{time, units}).unused_name("gate"), cell.gates};
  const double limit = 1 / std::sqrt(static_cast<double>(std::max<Index>(units.size, 1)));
  const Shape gates{gate, units};
  const auto project = [&](const Tensor& input, const Dimension& dim, const char* name,
                           const Shape& kept) {
    const Dimension summed{(kept + gates).unused_name(dim.name), dim.size};
    const Tensor kernel =
        weights(x, name, Shape{summed} + gates, initializers::random_uniform(-limit, limit));
    return einsum({rename_dimension(input, dim, summed.name), kernel}, kept + gates);
  };

  // The inputs of all the steps go through one large product.
  Tensor driven = project(x, features, "kernel", Shape{time} + batch);
  if (options.use_bias) driven = driven + weights(x, "bias", gates, initializers::zeros());
  Tensors state;
  for (std::size_t i = 0; i < cell.states; ++i) {
    const Tensor start =
        initial.empty() ? zeros(x.mesh(), {}, x.dtype()) : replace_mesh(initial[i], x.mesh());
    state.push_back(broadcast(cast(start, x.dtype()), batch + Shape{units}));
  }
  const auto body = [&](const Tensors& carry, const Tensors& entries) -> ScanResult {
    const Tensor recurrent = project(carry[0], units, "recurrent_kernel", batch);
    const Tensors next =
        cell.advance({carry, entries[0], recurrent, gate, units, options.use_bias});
    return {next, {next[0]}};
  };
  ScanResult result = scan(body, state, {driven}, time, options.reverse);
  result.ys[0] = transpose(result.ys[0], x.shape() - Shape{features} + Shape{units});
  return result;
}

Recurrence run_stack(const Cell& cell, const Tensor& x, const DimensionRef& time_dim,
                     const Dimension& units, const RecurrentOptions& options) {
  const Dimension& time = x.shape().get_dim_by_name(time_dim);
  if (!is_float(x.dtype())) fail_for_type(cell.name, x);
  if (time == x.shape().dims().back()) {
    fail("{}: the input {} must have its features last", cell.name, to_string(x));
  }
  const auto count = static_cast<std::size_t>(std::max(options.num_layers, 0));
  const Tensors& initial = options.initial_states;
  if (count == 0 || (!options.meshes.empty() && options.meshes.size() != count) ||
      (!initial.empty() && initial.size() != count * cell.states)) {
    fail(
        "{}: {} layers, which must be at least 1, need as many meshes (not {}) and {} states each "
        "(not {} in all)",
        cell.name, options.num_layers, options.meshes.size(), cell.states, initial.size());
  }
  expect_layer_count("num_layers", options.num_layers);
  const VariableScope scope(x.graph(), options.name, cell.name);
  Recurrence result{x};
  for (std::size_t layer = 0; layer < count; ++layer) {
    const VariableScope own(fmt::format("layer_{}", layer));
    if (!options.meshes.empty())
      result.outputs = replace_mesh(result.outputs, options.meshes[layer]);
    Tensors start;
    if (!initial.empty())
      start.assign(&initial[layer * cell.states], &initial[layer * cell.states] + cell.states);
    const ScanResult scanned = run_layer(cell, result.outputs, time, units, start, options);
    result.outputs = scanned.ys[0];
    result.states.insert(result.states.end(), scanned.carry.begin(), scanned.carry.end());
  }
  return result;
}

}  // namespace

Recurrence lstm(const Tensor& x, const DimensionRef& time_dim, const Dimension& units_dim,
                const RecurrentOptions& options) {
  return run_stack({"lstm", 4, 2, advance_lstm}, x, time_dim, units_dim, options);
}

Recurrence gru(const Tensor& x, const DimensionRef& time_dim, const Dimension& units_dim,
               const RecurrentOptions& options) {
  return run_stack({"gru", 3, 1, advance_gru}, x, time_dim, units_dim, options);
}

}  // namespace einloom::layers
