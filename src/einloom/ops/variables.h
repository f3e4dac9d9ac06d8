#pragma once

#include <optional>
#include <string>

#include "einloom/ops/initializers.h"
#include "einloom/prim/map.h"

namespace einloom {

/// A variable's types, as Mesh TensorFlow names them. It is stored, updated and saved as
/// `slice_dtype`; `master_dtype` is the default of the other two.
struct VariableDType {
  DType master_dtype = DType::Float32;
  DType slice_dtype = master_dtype;
  DType activation_dtype = master_dtype;

  bool operator==(const VariableDType&) const = default;
};

struct VariableOptions {
  /// The type that is stored and updated.
  DType dtype = DType::Float32;
  /// The type that get_variable returns, if it differs.
  std::optional<DType> activation_dtype;
  /// By default glorot_uniform, or zeros for integers and bools.
  Initializer initializer;
  bool trainable = true;
};

/// The variable `name` of the current scope; the first call with a name creates it. A Runtime holds
/// its value, and random initial values depend only on the seed and the full name.
Tensor get_variable(const Mesh& mesh, const std::string& name, const Shape& shape,
                    const VariableOptions& options = {});

/// While one lives, this thread's variables get "name/" in front of their names.
class VariableScope {
 public:
  explicit VariableScope(const std::string& name);
  /// The scope `name` or, without it, the first of `default_name`, `default_name_1`, … that the
  /// graph hasn't used here.
  VariableScope(const Graph& graph, const std::optional<std::string>& name,
                const std::string& default_name);
  ~VariableScope();
  VariableScope(const VariableScope&) = delete;
  VariableScope& operator=(const VariableScope&) = delete;

 private:
  std::string outer_;
};

/// The stored value behind a result of get_variable. Throws ValueError for any other tensor.
Tensor stored_variable(const Tensor& variable);

/// A variable's value before the program's updates, in its activation type.
Tensor read_variable(const Tensor& variable);

/// A variable's next value. A program applies its updates together, after everything in it has read
/// the old values.
struct Update {
  Tensor variable;
  Tensor value;
};

/// The new value is cast to the variable's type, and broadcast to its shape.
Update assign(const Tensor& variable, const Operand& new_value);
Update assign_add(const Tensor& variable, const Operand& delta);
Update assign_sub(const Tensor& variable, const Operand& delta);

}  // namespace einloom
