#pragma once

// Every Python spelling of the graph language's arguments, so that C++ functions bind directly.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "array_caster.h"
#include "einloom/ops/initializers.h"
#include "einloom/prim/map.h"
#include "einloom/shard/layout_rules.h"

namespace einloom::python {

/// The Python classes of types that are also given in other forms.
template <class T>
struct Boxed {
  T value;
};

Scalar to_scalar(nanobind::handle object);
Operand to_operand(nanobind::handle object);
Dimension to_dimension(nanobind::handle object);
DimensionRef to_dimension_ref(nanobind::handle object);
Shape to_shape(nanobind::handle object);
DimensionRefs to_dimension_refs(nanobind::handle object);
LayoutRules to_layout_rules(nanobind::handle object);
/// From an Initializer, a number, an array, a tensor, or a function of a shape and a dtype.
Initializer to_initializer(nanobind::handle object);

/// The result of a user's `function`, which must be a tensor.
Tensor returned_tensor(std::string_view function, nanobind::handle result);

nanobind::object from_scalar(const Scalar& scalar);
nanobind::object from_dimension(const Dimension& dimension);
template <class T>
nanobind::object from_boxed(const T& value) {
  return nanobind::cast(Boxed<T>{value});
}

bool is_number(nanobind::handle object);
bool resembles_operand(nanobind::handle object);
bool is_tensor_list(nanobind::handle object);
inline bool anything(nanobind::handle /*object*/) { return true; }

template <class T, auto convert>
std::optional<T> unless_none(nanobind::handle object) {
  return object.is_none() ? std::nullopt : std::optional<T>(convert(object));
}

template <class T, auto convert>
using OptionalCaster =
    DeferringCaster<std::optional<T>, unless_none<T, convert>, anything, nullptr>;

using OptionalDims = std::optional<DimensionRefs>;
using OptionalTensor = std::optional<Tensor>;
using OptionalName = std::optional<std::string>;

inline Tensor with_name(const Tensor& tensor, const OptionalName& name) {
  return name ? tensor.named(*name) : tensor;
}

/// `function` with one more argument: a name for its result.
template <class... Args>
auto naming(Tensor (*function)(Args...)) {
  return [function](Args... args, const OptionalName& name) {
    return with_name(function(args...), name);
  };
}

/// The keyword argument that `naming` adds.
inline auto name_argument() { return nanobind::arg("name") = nanobind::none(); }

}  // namespace einloom::python

// In the stubs, "complex" would mean the function of that name.
#define EINLOOM_PY_NUMBER "float | typing.SupportsComplex"
#define EINLOOM_PY_DIMENSION "tuple[str, int] | str"
#define EINLOOM_PY_SHAPE \
  "einloom._core.Shape | collections.abc.Sequence[tuple[str, int] | str] | " EINLOOM_PY_DIMENSION
#define EINLOOM_PY_LAYOUT \
  "einloom._core.LayoutRules | collections.abc.Iterable[tuple[str, str]] | str"
#define EINLOOM_PY_OPERAND "einloom._core.Tensor | " EINLOOM_PY_NUMBER
#define EINLOOM_PY_INITIALIZER                                                   \
  "einloom._core.Initializer | einloom._core.Tensor | numpy.typing.ArrayLike | " \
  "collections.abc.Callable[..., typing.Any]"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define EINLOOM_CASTER(Type, convert, resembles, convert_back, input, output)        \
  template <>                                                                        \
  struct type_caster<einloom::Type>                                                  \
      : einloom::python::DeferringCaster<einloom::Type, einloom::python::convert,    \
                                         einloom::python::resembles, convert_back> { \
    static constexpr auto Name = io_name(input, output);                             \
  };                                                                                 \
  template <>                                                                        \
  struct type_caster<std::optional<einloom::Type>>                                   \
      : einloom::python::OptionalCaster<einloom::Type, einloom::python::convert> {   \
    static constexpr auto Name = const_name(input);                                  \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace nanobind::detail {

EINLOOM_CASTER(Scalar, to_scalar, is_number, einloom::python::from_scalar, EINLOOM_PY_NUMBER,
               EINLOOM_PY_NUMBER);
EINLOOM_CASTER(Operand, to_operand, resembles_operand, nullptr, EINLOOM_PY_OPERAND, "None");
EINLOOM_CASTER(Dimension, to_dimension, anything, einloom::python::from_dimension,
               EINLOOM_PY_DIMENSION, "einloom._dimension.Dimension");
EINLOOM_CASTER(DimensionRef, to_dimension_ref, anything, nullptr, EINLOOM_PY_DIMENSION, "None");
EINLOOM_CASTER(Shape, to_shape, anything, einloom::python::from_boxed<einloom::Shape>,
               EINLOOM_PY_SHAPE, "einloom._core.Shape");
EINLOOM_CASTER(DimensionRefs, to_dimension_refs, anything, nullptr, EINLOOM_PY_SHAPE, "None");
EINLOOM_CASTER(LayoutRules, to_layout_rules, anything,
               einloom::python::from_boxed<einloom::LayoutRules>, EINLOOM_PY_LAYOUT,
               "einloom._core.LayoutRules");
EINLOOM_CASTER(Initializer, to_initializer, anything,
               einloom::python::from_boxed<einloom::Initializer>, EINLOOM_PY_INITIALIZER,
               "einloom._core.Initializer");

}  // namespace nanobind::detail
