#include "einloom/ops/loops.h"

#include "einloom/base/fail.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/random.h"
#include "einloom/ops/reshape.h"
#include "einloom/prim/map.h"
#include "einloom/prim/view.h"
#include "einloom/transform/gradients.h"
#include "einloom/transform/loop_tracer.h"

namespace einloom {
namespace {

Tensor key_of_step(const Tensor& step) {
  return prim::apply(ScalarFunction::Hash, {next_random_key(step.mesh()), step});
}

Tensor key_of_step(LoopTracer& loop, const Mesh& mesh, const Dimension& steps) {
  return key_of_step(loop.slice(range(mesh, steps, DType::UInt64)));
}

Tensors carry_all(LoopTracer& loop, const Tensors& initial) {
  Tensors current;
  for (const Tensor& value : initial) current.push_back(loop.carry(value));
  return current;
}

// The body's results, with their dimensions in the order of the values that they replace.
Tensors conform(std::string_view operation, Tensors next, const Tensors& current) {
  if (next.size() != current.size()) {
    fail("{}: the body takes {} values but returns {}", operation, current.size(), next.size());
  }
  for (std::size_t i = 0; i < next.size(); ++i) {
    const Tensor& old = current[i];
    expect_graph(operation, next[i], old.graph());
    if (next[i].dtype() != old.dtype()) {
      fail<TypeError>("{}: value {} starts as {}, but the body makes it {}", operation, i,
                      name_of(old.dtype()), name_of(next[i].dtype()));
    }
    if ((next[i].shape() - old.shape()).ndims() > 0 || next[i].mesh() != old.mesh()) {
      fail(R"({}: value {} starts as {} on mesh "{}", but the body makes it {} on "{}")", operation,
           i, to_string(old.shape()), old.mesh().name(), to_string(next[i].shape()),
           next[i].mesh().name());
    }
    next[i] = prim::broadcast(next[i], old.shape());
  }
  return next;
}

Tensor slice_along(LoopTracer& loop, const Tensor& x, const Dimension& dim) {
  expect_within("scan", {dim}, x.shape());
  return loop.slice(transpose(x, Shape{dim} + (x.shape() - Shape{dim})));
}

Tensor name_steps(const Tensor& stacked, const Dimension& dim) {
  return rename_dimension(stacked, stacked.shape()[0], dim.name);
}

}  // namespace

Tensors while_loop(const std::function<Tensor(const Tensors&)>& condition,
                   const std::function<Tensors(const Tensors&)>& body, const Tensors& inputs) {
  if (inputs.empty()) fail("while_loop: the list of inputs is empty");
  const Mesh mesh = inputs[0].mesh();
  const auto holds = [&](const Tensors& values) {
    const Tensor truth = condition(values);
    expect_graph("while_loop", truth, mesh.graph());
    if (truth.shape().ndims() > 0) {
      fail("while_loop: the condition {} must be a scalar. Use reduce_any.", to_string(truth));
    }
    return replace_mesh(cast(truth, DType::Bool), mesh);
  };
  const Tensor starts = holds(inputs);
  LoopTracer loop(mesh.graph(), std::nullopt);
  const Tensors current = carry_all(loop, inputs);
  const Tensor step = loop.carry(zeros(mesh, {}, DType::UInt64));
  loop.carry(starts);

  const RandomScope random(key_of_step(step));
  Tensors next = conform("while_loop", body(current), current);
  const Tensor continues = holds(next);
  next.insert(next.end(), {step + 1, continues});
  Tensors last = std::move(loop).finish(next, {}).last;
  return {last.begin(), last.end() - 2};
}

ScanResult scan(const std::function<ScanResult(const Tensors&, const Tensors&)>& body,
                const Tensors& initial, const Tensors& xs, const DimensionRef& dim, bool reverse) {
  if (initial.empty() && xs.empty()) fail("scan: there is neither a carry nor anything to scan");
  if (xs.empty() && !dim.size) fail(R"(scan: without xs, give the size, as in "{}:10")", dim.name);
  const Dimension steps =
      xs.empty() ? Dimension{dim.name, dim.size.value_or(0)} : xs[0].shape().get_dim_by_name(dim);
  const Mesh mesh = (initial.empty() ? xs : initial)[0].mesh();
  LoopTracer loop(mesh.graph(), steps.size, reverse);
  const Tensors current = carry_all(loop, initial);
  Tensors entries;
  for (const Tensor& x : xs) entries.push_back(slice_along(loop, x, steps));

  const RandomScope random(key_of_step(loop, mesh, steps));
  const auto [next, ys] = body(current, entries);
  for (const Tensor& y : ys) expect_graph("scan", y, mesh.graph());
  auto [last, stacked] = std::move(loop).finish(conform("scan", next, current), ys);
  for (Tensor& y : stacked) y = name_steps(y, steps);
  return {last, stacked};
}

SerializedStep serialize_training_step(
    const NamedTensors& features, const std::function<NamedTensors(const NamedTensors&)>& model,
    const DimensionRef& batch_dim, Index num_splits) {
  constexpr std::string_view kName = "serialize_training_step";
  if (features.empty()) fail("{}: there are no features", kName);
  const Tensor& first = features.begin()->second;
  const Dimension batch = first.shape().get_dim_by_name(batch_dim);
  if (num_splits < 1 || batch.size % num_splits != 0) {
    fail("{}: a batch of {} doesn't split into {} equal parts", kName, batch.size, num_splits);
  }
  // Each microbatch takes every num_splits-th example, so a split batch stays where it is.
  const Dimension small{batch.name, batch.size / num_splits};
  const Dimension steps{"_microbatch", num_splits};
  LoopTracer loop(first.graph(), num_splits);
  NamedTensors parts;
  for (const auto& [name, x] : features) {
    parts.emplace(name, slice_along(loop, replace_dimensions(x, batch, {small, steps}), steps));
  }
  const RandomScope random(key_of_step(loop, first.mesh(), steps));
  const NamedTensors outputs = model(parts);
  if (!outputs.contains("loss")) fail(R"({}: the model's outputs have no "loss")", kName);
  const auto slopes = gradients({outputs.at("loss")}, first.graph().trainable_variables());

  Tensors sums;
  Tensors stacked;
  const auto add_up = [&](const Tensor& term) {
    const DType dtype = term.dtype() == DType::Bool ? DType::Int32 : accumulator_type(term.dtype());
    sums.push_back(loop.carry(zeros(term.mesh(), term.shape(), dtype)) + term);
  };
  for (const auto& [name, y] : outputs)
    y.shape().contains(batch.name) ? stacked.push_back(y) : add_up(y);
  for (const std::optional<Tensor>& slope : slopes) {
    if (slope) add_up(*slope);
  }
  const LoopTracer::Results results = std::move(loop).finish(sums, stacked);

  auto next_sum = results.last.begin();
  auto next_stack = results.stacked.begin();
  const auto total = [&](const Tensor& term) {
    return is_half(term.dtype()) ? cast(*next_sum++, term.dtype()) : *next_sum++;
  };
  const auto joined = [&](const Tensor& part) {
    const Shape order =
        replace_dimensions(part.shape().resize_dimension(small, batch.size), batch, {small, steps});
    return replace_dimensions(transpose(name_steps(*next_stack++, steps), order), {small, steps},
                              {batch});
  };
  SerializedStep step;
  for (const auto& [name, y] : outputs) {
    step.outputs.emplace(name, y.shape().contains(batch.name) ? joined(y) : total(y));
  }
  for (const std::optional<Tensor>& slope : slopes) {
    step.gradients.push_back(slope ? std::optional(total(*slope)) : std::nullopt);
  }
  return step;
}

}  // namespace einloom
