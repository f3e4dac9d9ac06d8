#include "einloom/ops/variables.h"

#include "einloom/base/fail.h"
#include "einloom/ir/graph_data.h"
#include "einloom/ops/random.h"
#include "einloom/prim/input.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

thread_local std::string scope_prefix;

Tensor fitted(std::string_view operation, const Tensor& value, const Mesh& mesh, const Shape& shape,
              DType dtype) {
  expect_graph(operation, value, mesh.graph());
  expect_within(operation, value.shape(), shape);
  if (is_complex(value.dtype()) && !is_complex(dtype)) {
    fail<TypeError>("{}: the variable is {}, and would lose the imaginary part", operation,
                    name_of(dtype));
  }
  return prim::view(cast(value, dtype), shape, map_by_name(value.shape(), shape), mesh);
}

Tensor reuse(const Variable& variable, const Mesh& mesh, const Shape& shape,
             const VariableOptions& options) {
  const Tensor value(mesh.graph(), variable.value);
  if (value.shape() != shape || value.dtype() != options.dtype || value.mesh() != mesh) {
    fail(R"(get_variable: "{}" exists already as {} {} on mesh "{}", not {} {} on "{}")",
         variable.name, name_of(value.dtype()), to_string(value.shape()), value.mesh().name(),
         name_of(options.dtype), to_string(shape), mesh.name());
  }
  Tensor activation(mesh.graph(), variable.activation);
  const DType wanted = options.activation_dtype.value_or(options.dtype);
  if (activation.dtype() == wanted) return activation;
  activation = cast(value, wanted);
  GraphData& graph = mesh.graph().data();
  graph.variable_by_value[activation.id()] = graph.variable_by_value.at(value.id());
  return activation;
}

}  // namespace

Tensor get_variable(const Mesh& mesh, const std::string& name, const Shape& shape,
                    const VariableOptions& options) {
  if (name.empty() || name == "/") fail("get_variable: the name is empty");
  GraphData& graph = mesh.graph().data();
  const std::string full_name = name.starts_with('/') ? name.substr(1) : scope_prefix + name;
  if (const auto found = graph.variable_by_name.find(full_name);
      found != graph.variable_by_name.end()) {
    return reuse(graph.variables[found->second], mesh, shape, options);
  }

  const DType dtype = options.dtype;
  const Tensor initial = [&] {
    const InternalScope internal(mesh.graph());
    const RandomScope random(named_random_key(mesh, full_name));
    const Initializer fallback =
        is_inexact(dtype) ? initializers::glorot_uniform() : initializers::zeros();
    const Tensor value = (options.initializer ? options.initializer : fallback)(mesh, shape, dtype);
    return fitted("the initializer of " + full_name, value, mesh, shape, dtype);
  }();
  const int index = static_cast<int>(graph.variables.size());
  const Tensor value =
      prim::input(mesh, prim::StoredVariable{index}, shape, dtype).named(full_name);
  Tensor activation = cast(value, options.activation_dtype.value_or(dtype));
  graph.variables.push_back({full_name, value.id(), activation.id(), initial.id(),
                             options.trainable && is_inexact(dtype)});
  graph.variable_by_name[full_name] = index;
  graph.variable_by_value[value.id()] = graph.variable_by_value[activation.id()] = index;
  return activation;
}

VariableScope::VariableScope(const std::string& name) : outer_(scope_prefix) {
  if (!name.empty()) scope_prefix += name + "/";
}

VariableScope::VariableScope(const Graph& graph, const std::optional<std::string>& name,
                             const std::string& default_name)
    : outer_(scope_prefix) {
  scope_prefix = (name ? outer_ + *name : graph.unique_name(outer_ + default_name)) + "/";
}

VariableScope::~VariableScope() { scope_prefix = std::move(outer_); }

Tensor stored_variable(const Tensor& variable) {
  const GraphData& graph = variable.graph().data();
  const auto found = graph.variable_by_value.find(variable.id());
  if (found == graph.variable_by_value.end()) {
    fail("tensor {} is not a variable", to_string(variable));
  }
  return {variable.graph(), graph.variables[found->second].value};
}

Tensor read_variable(const Tensor& variable) {
  const GraphData& graph = variable.graph().data();
  const int index = graph.variable_by_value.at(stored_variable(variable).id());
  return {variable.graph(), graph.variables[index].activation};
}

Update assign(const Tensor& variable, const Operand& new_value) {
  const Tensor stored = stored_variable(variable);
  const Tensor value = new_value.tensor() != nullptr
                           ? *new_value.tensor()
                           : prim::scalar(stored.mesh(), *new_value.number(), stored.dtype());
  const Tensor next = fitted("assign", value, stored.mesh(), stored.shape(), stored.dtype());
  GraphData& graph = stored.graph().data();
  graph.variables[graph.variable_by_value.at(stored.id())].assigned = next.id();
  return {stored, next};
}

Update assign_add(const Tensor& variable, const Operand& delta) {
  return assign(variable, stored_variable(variable) + delta);
}

Update assign_sub(const Tensor& variable, const Operand& delta) {
  return assign(variable, stored_variable(variable) - delta);
}

}  // namespace einloom
