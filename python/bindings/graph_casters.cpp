#include "graph_casters.h"

#include <nanobind/stl/complex.h>

#include "einloom/base/fail.h"

namespace nb = nanobind;

namespace einloom::python {
namespace {

template <class T>
const T* unbox(nb::handle object) {
  return nb::isinstance<Boxed<T>>(object) ? &nb::cast<const Boxed<T>&>(object).value : nullptr;
}

bool is_name_and_size(nb::handle object) {
  return is_list(object) && nb::len(object) == 2 && is_text(object[0]) &&
         PyIndex_Check(nb::object(object[1]).ptr()) != 0;
}

// The entries of a list of dimensions, of which one alone may stand for the list.
template <class T>
std::vector<T> convert_entries(nb::handle object, T (*convert)(nb::handle)) {
  if (is_name_and_size(object)) return {convert(object)};
  if (!nb::isinstance<nb::iterable>(object)) {
    fail<TypeError>(R"({} is not a shape. Use a list of dimensions, or text such as "a:2,b:3".)",
                    nb::repr(object).c_str());
  }
  std::vector<T> entries;
  for (const nb::handle entry : object) {
    if (entries.size() == kMaxShapeRank) fail("a shape has at most {} dimensions", kMaxShapeRank);
    entries.push_back(convert(entry));
  }
  return entries;
}

}  // namespace

bool is_number(nb::handle object) {
  PyObject* raw = object.ptr();
  int rank = -1;
  return PyLong_Check(raw) || PyFloat_Check(raw) || PyComplex_Check(raw) ||
         (nb::hasattr(object, "__array__") &&
          nb::try_cast(nb::getattr(object, "ndim", nb::none()), rank) && rank == 0);
}

bool resembles_operand(nb::handle object) {
  return nb::isinstance<Tensor>(object) || is_number(object) || is_numpy_array(object);
}

bool is_tensor_list(nb::handle object) {
  return is_list(object) && nb::len(object) > 0 && nb::isinstance<Tensor>(object[0]);
}

Scalar to_scalar(nb::handle object) {
  if (!is_number(object)) {
    fail<TypeError>("expected a number or a tensor, not {}. An array needs import_array.",
                    nb::inst_name(object).c_str());
  }
  if (PyLong_Check(object.ptr()) && !PyBool_Check(object.ptr())) {
    if (std::int64_t value = 0; nb::try_cast(object, value)) return value;
    if (std::uint64_t value = 0; nb::try_cast(object, value)) return value;
    return nb::cast<double>(
        nb::float_(object));  // Such as 10**30, which no array of integers holds.
  }
  const Array array = to_array(object);
  return visit_dtype(array.dtype(), [&]<class T>(T) { return Scalar(*array.data<T>()); });
}

Tensor returned_tensor(std::string_view function, nb::handle result) {
  if (!nb::isinstance<Tensor>(result)) {
    fail<TypeError>("{} must return a tensor, not {}", function, nb::inst_name(result).c_str());
  }
  return nb::cast<Tensor>(result);
}

nb::object from_scalar(const Scalar& scalar) {
  if (is_complex(scalar.dtype())) return nb::cast(scalar.as<std::complex<double>>());
  return is_float(scalar.dtype()) ? nb::cast(scalar.as<double>()) : nb::cast(scalar.as<Index>());
}

Operand to_operand(nb::handle object) {
  if (nb::isinstance<Tensor>(object)) return nb::cast<Tensor>(object);
  return to_scalar(object);
}

Dimension to_dimension(nb::handle object) {
  if (is_text(object)) return convert_to_dimension(text_of(object));
  const auto refusal = [&] {
    return fmt::format(R"({} is not a dimension, such as ("batch", 100))",
                       nb::repr(object).c_str());
  };
  if (!is_list(object)) throw TypeError(refusal());
  Index size = 0;
  if (!is_name_and_size(object) || !nb::try_cast(object[1], size)) throw ValueError(refusal());
  return Shape{{text_of(object[0]), size}}[0];
}

DimensionRef to_dimension_ref(nb::handle object) {
  if (is_text(object) && text_of(object).find(':') == std::string::npos) return text_of(object);
  return to_dimension(object);
}

nb::object from_dimension(const Dimension& dimension) {
  return nb::module_::import_("einloom._dimension")
      .attr("Dimension")(dimension.name, dimension.size);
}

Shape to_shape(nb::handle object) {
  if (const Shape* shape = unbox<Shape>(object)) return *shape;
  return is_text(object) ? Shape(text_of(object)) : Shape(convert_entries(object, to_dimension));
}

DimensionRefs to_dimension_refs(nb::handle object) {
  if (const Shape* shape = unbox<Shape>(object)) return *shape;
  if (is_text(object)) return text_of(object);
  return convert_entries(object, to_dimension_ref);
}

LayoutRules to_layout_rules(nb::handle object) {
  if (const LayoutRules* layout = unbox<LayoutRules>(object)) return *layout;
  if (is_text(object)) return text_of(object);
  std::vector<LayoutRules::Rule> rules;
  const bool is_dict = nb::isinstance<nb::dict>(object);
  for (const nb::handle rule : is_dict ? object.attr("items")() : nb::borrow(object)) {
    if (!is_list(rule) || nb::len(rule) != 2 || !is_text(rule[0]) || !is_text(rule[1])) {
      fail(R"({} is not a layout rule, such as ("batch", "rows"))", nb::repr(rule).c_str());
    }
    rules.emplace_back(text_of(rule[0]), text_of(rule[1]));
  }
  return rules;
}

Initializer to_initializer(nb::handle object) {
  if (const Initializer* initializer = unbox<Initializer>(object)) return *initializer;
  if (nb::isinstance<Tensor>(object)) {
    return [tensor = nb::cast<Tensor>(object)](const Mesh&, const Shape&, DType) { return tensor; };
  }
  if (is_number(object)) return initializers::constant(to_scalar(object));
  if (PyCallable_Check(object.ptr()) == 0) return initializers::from_array(to_array(object));
  return [function = nb::borrow(object)](const Mesh& mesh, const Shape& shape, DType dtype) {
    const nb::object value = function(nb::tuple(nb::cast(shape.to_integer_list())), dtype);
    if (PyCallable_Check(value.ptr()) != 0) {
      fail<TypeError>("an initializer must return an array or a tensor");
    }
    return to_initializer(value)(mesh, shape, dtype);
  };
}

}  // namespace einloom::python
