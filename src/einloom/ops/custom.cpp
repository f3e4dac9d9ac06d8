#include "einloom/ops/custom.h"

#include <algorithm>
#include <set>

#include "einloom/base/fail.h"
#include "einloom/ops/creation.h"
#include "einloom/prim/alias.h"
#include "einloom/prim/input.h"
#include "einloom/prim/map.h"
#include "einloom/prim/view.h"
#include "einloom/transform/gradients.h"
#include "einloom/transform/replay.h"

namespace einloom {
namespace {

// `inputs` are the last operands of the node.
std::vector<Gradient> call_gradient(std::string_view name, const GradientFunction& function,
                                    const Backward& backward, std::size_t first_input) {
  if (!function) fail("{} has no gradient function. Give it one, or use stop_gradient.", name);
  const Operation operation{{backward.operands.begin() + first_input, backward.operands.end()},
                            backward.results};
  std::vector<Tensor> upstream;
  for (std::size_t i = 0; i < backward.results.size(); ++i) {
    const Gradient& given = backward.result_gradients[i];
    upstream.push_back(given ? *given : zeros_like(backward.results[i]));
  }
  std::vector<Gradient> slopes = function(operation, upstream);
  const std::size_t given = first_input + slopes.size();
  if (given > backward.operands.size() ||
      std::find(backward.wanted.begin() + given, backward.wanted.end(), true) !=
          backward.wanted.end()) {
    fail("the gradient function of {} returned {} entries for {} inputs", name, slopes.size(),
         operation.inputs.size());
  }
  for (std::size_t i = 0; i < slopes.size(); ++i) {
    const Gradient& slope = slopes[i];
    if (!slope) continue;
    expect_graph(name, *slope, operation.inputs[i].graph());
    merge(fmt::format("the gradient of {}", name), operation.inputs[i].shape(), slope->shape());
  }
  std::vector<Gradient> by_operand(first_input);
  std::ranges::move(slopes, std::back_inserter(by_operand));
  return by_operand;
}

class CustomOperation final : public prim::Callback {
 public:
  CustomOperation(const CustomOptions& options, Signature signature, ShardFunction function)
      : Callback(options.name, std::move(signature), std::move(function)),
        gradient_(options.gradient) {}

  std::vector<Gradient> gradients(const Backward& backward) const override {
    return call_gradient(name(), gradient_, backward, 0);
  }

 private:
  GradientFunction gradient_;
};

// One factor per dimension; a name that has several sizes gives several, all whole.
Signature custom_signature(const std::vector<Tensor>& inputs,
                           const std::vector<ResultType>& outputs, const CustomOptions& options) {
  Signature signature;
  std::vector<Factor>& factors = signature.factors;
  const auto map_of = [&](const Shape& shape) {
    IndexMap map;
    for (const Dimension& dim : shape) {
      const auto known = std::ranges::find_if(
          factors, [&](const Factor& f) { return f.name == dim.name && f.extent == dim.size; });
      map.push_back(IndexExpr::of(static_cast<int>(known - factors.begin())));
      if (known == factors.end()) factors.push_back({dim.name, dim.size, Role::Whole});
    }
    return map;
  };
  for (const Tensor& input : inputs) signature.operands.push_back(map_of(input.shape()));
  for (const ResultType& output : outputs) signature.results.push_back(map_of(output.shape));

  for (const Role role : {Role::Parallel, Role::Reduced}) {
    const bool is_summed = role == Role::Reduced;
    for (const DimensionRef& dim :
         (is_summed ? options.summed_dims : options.splittable_dims).entries()) {
      const auto uses = std::ranges::count(factors, dim.name, &Factor::name);
      const auto holders = std::ranges::count_if(
          outputs, [&](const ResultType& output) { return output.shape.contains(dim.name); });
      if (uses == 0) fail(R"({}: no input or output has dimension "{}")", options.name, dim.name);
      if (is_summed && holders > 0) {
        fail(R"({}: an output has the summed dimension "{}")", options.name, dim.name);
      }
      if (uses == 1 && (is_summed || holders == std::ssize(outputs))) {
        std::ranges::find(factors, dim.name, &Factor::name)->role = role;
      }
    }
  }
  return signature;
}

// What a function computed, and the tensors from outside it that this depends on.
struct Traced {
  std::vector<Tensor> outputs;
  std::vector<Tensor> others;  // Apart from the explicit inputs.
};

Traced trace(std::string_view operation, const TensorFunction& function,
             const std::vector<Tensor>& inputs) {
  if (inputs.empty()) fail("{}: the list of inputs is empty", operation);
  const Graph& graph = inputs[0].graph();
  const GraphData& data = graph.data();
  const auto first = static_cast<ValueId>(data.values.size());
  Traced traced{function(inputs)};
  for (const Tensor& output : traced.outputs) expect_graph(operation, output, graph);

  std::set<ValueId> boundary;
  data.live_nodes(ids_of(traced.outputs), [&](ValueId id) {
    const bool is_outside =
        id < first || data.variable_by_value.contains(id) ||
        dynamic_cast<const prim::Input*>(data.producer(id).primitive.get()) != nullptr;
    if (is_outside) boundary.insert(id);
    return is_outside;
  });
  for (const Tensor& input : inputs) boundary.erase(input.id());
  for (const ValueId id : boundary) traced.others.emplace_back(graph, id);
  return traced;
}

bool is_constant(const Tensor& x) {
  const auto* input =
      dynamic_cast<const prim::Input*>(x.graph().data().producer(x.id()).primitive.get());
  return input != nullptr && std::holds_alternative<Scalar>(input->source);
}

}  // namespace

std::vector<Tensor> custom_operation(const ShardFunction& function,
                                     const std::vector<Tensor>& inputs,
                                     const std::vector<ResultType>& outputs,
                                     const CustomOptions& options) {
  if (outputs.empty()) fail("{}: it needs an output", options.name);
  if (inputs.empty() && !options.mesh) fail("{}: without inputs, it needs a mesh", options.name);
  const Signature signature = custom_signature(inputs, outputs, options);
  return add_node(options.mesh ? *options.mesh : inputs[0].mesh(),
                  std::make_shared<CustomOperation>(options, signature, function), inputs, outputs,
                  signature);
}

Tensor slicewise(const ArrayFunction& function, const std::vector<Tensor>& xs,
                 const std::optional<DimensionRefs>& output_shape,
                 std::optional<DType> output_dtype, const CustomOptions& options) {
  if (xs.empty()) fail("{}: the list of inputs is empty", options.name);
  Shape known;  // A name that has several sizes means its first.
  for (const Tensor& x : xs) {
    for (const Dimension& dim : x.shape()) {
      if (!known.contains(dim.name)) known = known + Shape{dim};
    }
  }
  const Shape shape = output_shape ? output_shape->resolve(known) : xs[0].shape();
  const auto on_shard = [function](const Shard& /*shard*/, const std::vector<Array>& arrays) {
    return std::vector{function(arrays)};
  };
  return custom_operation(on_shard, xs, {{output_dtype.value_or(xs[0].dtype()), shape}},
                          options)[0];
}

Tensor cwise(const ArrayFunction& function, const std::vector<Tensor>& xs,
             std::optional<DType> output_dtype, CustomOptions options) {
  if (xs.empty()) fail("{}: the list of inputs is empty", options.name);
  const Shape shape = prim::broadcast_shape(options.name, xs);
  std::vector<Tensor> inputs = xs;
  for (Tensor& input : inputs) input = prim::broadcast(input, shape);
  options.splittable_dims = shape;
  return slicewise(function, inputs, shape, output_dtype, options);
}

std::vector<Tensor> custom_gradient(const TensorFunction& function,
                                    const GradientFunction& gradient,
                                    const std::vector<Tensor>& explicit_inputs) {
  const Traced traced = trace("custom_gradient", function, explicit_inputs);
  std::vector<Tensor> inputs = explicit_inputs;
  for (const Tensor& other : traced.others) {
    if (is_inexact(other.dtype()) && !is_constant(other)) inputs.push_back(other);
  }
  return prim::alias(traced.outputs, inputs, [gradient](const Backward& backward) {
    return call_gradient("custom_gradient", gradient, backward, backward.results.size());
  });
}

std::vector<Tensor> recompute_grad(const TensorFunction& function,
                                   const std::vector<Tensor>& explicit_inputs) {
  const Traced traced = trace("recompute_grad", function, explicit_inputs);
  std::vector<Tensor> inputs = explicit_inputs;
  inputs.insert(inputs.end(), traced.others.begin(), traced.others.end());
  const auto rule = [roots = ids_of(traced.outputs),
                     ids = ids_of(inputs)](const Backward& backward) {
    Substitution substitution;
    std::vector<Tensor> varying;
    std::vector<std::size_t> wanted;
    for (std::size_t i = roots.size(); i < backward.operands.size(); ++i) {
      const Tensor copy = prim::alias({backward.operands[i]})[0];
      if (!substitution.emplace(ids[i - roots.size()], copy).second || !backward.wanted[i])
        continue;
      varying.push_back(copy);
      wanted.push_back(i);
    }
    std::vector<ValueId> reached;
    std::vector<Gradient> upstream;
    for (std::size_t i = 0; i < roots.size(); ++i) {
      if (!backward.result_gradients[i]) continue;
      reached.push_back(roots[i]);
      upstream.push_back(backward.result_gradients[i]);
    }
    const std::vector<Gradient> slopes =
        gradients(replay(backward.results[0].graph(), reached, substitution), varying, upstream);
    std::vector<Gradient> result(backward.operands.size());
    for (std::size_t k = 0; k < wanted.size(); ++k) result[wanted[k]] = slopes[k];
    return result;
  };
  return prim::alias(traced.outputs, inputs, rule);
}

}  // namespace einloom
