#pragma once

#include <string>
#include <variant>

#include "einloom/base/array.h"
#include "einloom/base/scalar.h"
#include "einloom/ir/primitive.h"

namespace einloom::prim {

struct Feed {
  std::string name;
};
struct StoredVariable {
  int index;
};
/// Numbers that the runtime keeps, each a uint64.
enum class RuntimeNumber : std::uint8_t { Seed, Step };

/// A value that no operation computes. An Array is C-ordered, and nothing else changes it.
class Input final : public Primitive {
 public:
  using Source = std::variant<Scalar, Array, Feed, StoredVariable, RuntimeNumber>;

  explicit Input(Source source) : source(std::move(source)) {}
  std::string_view name() const override;

  const Source source;
};

Tensor input(const Mesh& mesh, Input::Source source, const Shape& shape, DType dtype);

/// The number as `dtype` holds it. Throws if an integer type would change it, or a real type drop
/// its imaginary part.
Scalar held_by(DType dtype, Scalar value);
/// A constant without dimensions.
Tensor scalar(const Mesh& mesh, Scalar value, DType dtype);

/// The int64 value of an expression over the coordinates.
class Iota final : public Primitive {
 public:
  explicit Iota(IndexExpr expr) : expr(std::move(expr)) {}
  std::string_view name() const override { return "iota"; }

  const IndexExpr expr;
};

/// Each element's position in C order.
Tensor iota(const Mesh& mesh, const Shape& shape);

}  // namespace einloom::prim
