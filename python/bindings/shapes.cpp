#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>

#include "bindings.h"
#include "einloom/ops/reshape.h"
#include "einloom/shard/mesh_queries.h"
#include "graph_casters.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

using PyShape = Boxed<Shape>;
using PyLayout = Boxed<LayoutRules>;

// Binds a method of the type in a box.
template <class T, class Result, class... Args>
auto unboxing(Result (T::*method)(Args...) const) {
  return [method](const Boxed<T>& self, Args... args) -> std::remove_cvref_t<Result> {
    return (self.value.*method)(std::forward<Args>(args)...);
  };
}

template <class T>
void def_value_semantics(nb::class_<Boxed<T>>& type, const char* constructor) {
  using Self = Boxed<T>;
  type.def(
          "__eq__",
          [](const Self& self, nb::handle other) {
            return nb::isinstance<Self>(other) && self.value == nb::cast<const Self&>(other).value;
          },
          nb::sig("def __eq__(self, other: object, /) -> bool"), "other"_a.none())
      .def("__hash__",
           [](const Self& self) { return std::hash<std::string>()(to_string(self.value)); })
      .def("__reduce__", [constructor](nb::handle self) {
        return nb::make_tuple(self.type(), nb::make_tuple(self.attr(constructor)));
      });
}

std::string mesh_tensorflow_text(const PyShape& self) {
  std::string text;
  for (const auto& [name, size] : self.value) {
    text += (text.empty() ? "" : ", ") + name + "=" + std::to_string(size);
  }
  return "Shape[" + text + "]";
}

void bind_shape(nb::module_& module) {
  nb::class_<PyShape> shape(module, "Shape", "An ordered list of dimensions whose names differ.");
  def_value_semantics(shape, "dims");
  shape.def(nb::init<Shape>(), "dims"_a)
      .def_prop_ro("dims", unboxing(&Shape::dims), "The dimensions.")
      .def_prop_ro("ndims", unboxing(&Shape::ndims), "The number of dimensions.")
      .def_prop_ro("size", unboxing(&Shape::size), "The number of elements.")
      .def_prop_ro("to_integer_list", unboxing(&Shape::to_integer_list), "The sizes.")
      .def_prop_ro("dimension_names", unboxing(&Shape::dimension_names), "The names.")
      .def_prop_ro("to_string", mesh_tensorflow_text, "As repr gives it.")
      .def("get_dim_by_name", unboxing(&Shape::get_dim_by_name), "name"_a, "The dimension `name`.")
      .def("rename_dimension", unboxing(&Shape::rename_dimension), "old_name"_a, "new_name"_a,
           "A copy in which one dimension has another name.")
      .def("resize_dimension", unboxing(&Shape::resize_dimension), "name"_a, "new_size"_a,
           "A copy in which one dimension has another size.")
      .def("__repr__", mesh_tensorflow_text)
      .def("__len__", unboxing(&Shape::ndims))
      .def(
          "__iter__", [](nb::handle self) { return nb::iter(self.attr("dims")); },
          nb::sig("def __iter__(self) -> collections.abc.Iterator[einloom._dimension.Dimension]"))
      .def(
          "__getitem__",
          [](nb::handle self, nb::handle key) -> nb::object { return self.attr("dims")[key]; },
          nb::sig("def __getitem__(self, key: typing.Any, /) -> typing.Any"))
      .def("__contains__",
           [](const PyShape& self, const DimensionRef& dim) {
             return self.value.contains(dim.name) &&
                    (!dim.size || self.value.get_dim_by_name(dim.name).size == dim.size);
           })
      .def("__add__", [](const PyShape& self, const Shape& other) { return self.value + other; })
      .def("__radd__", [](const PyShape& self, const Shape& other) { return other + self.value; })
      .def(
          "__sub__",
          [](const PyShape& self, nb::handle other) {
            if (other.is_none()) return self.value;
            // A list may hold dimensions that the shape lacks; one dimension alone must be there.
            const Shape dims = to_dimension_refs(other).resolve(self.value);
            const bool is_pair = nb::isinstance<nb::tuple>(other) && nb::len(other) == 2;
            const bool is_one = dims.ndims() == 1 && (is_pair || is_text(other));
            if (is_one) expect_within("subtracting a dimension", dims, self.value);
            return self.value - dims;
          },
          "other"_a.none());
}

void bind_layout_rules(nb::module_& module) {
  nb::class_<PyLayout> layout(module, "LayoutRules",
                              "Which tensor dimensions are split over which mesh dimensions.");
  def_value_semantics(layout, "pairs");
  layout.def(nb::init<LayoutRules>(), "pairs"_a)
      .def_prop_ro("pairs", unboxing(&LayoutRules::rules), "The rules, as pairs of names.")
      .def("tensor_dimension_to_mesh_axis", unboxing(&LayoutRules::tensor_dimension_to_mesh_axis),
           "tensor_dimension"_a, "mesh_shape"_a, "The one mesh axis of a dimension, or None.")
      .def("tensor_dimension_to_mesh_axes", unboxing(&LayoutRules::tensor_dimension_to_mesh_axes),
           "tensor_dimension"_a, "mesh_shape"_a, "All the mesh axes of a dimension.")
      .def("tensor_layout", unboxing(&LayoutRules::tensor_layout), "tensor_shape"_a, "mesh_shape"_a,
           "The mesh axis, or None, of each dimension.")
      .def("mesh_dimension_name_to_tensor_dimension_names",
           unboxing(&LayoutRules::mesh_dimension_name_to_tensor_dimension_names),
           "mesh_dimension_name"_a, "The dimensions that are split over a mesh dimension.")
      .def("__str__", [](const PyLayout& self) { return to_string(self.value); })
      .def("__repr__", [](const PyLayout& self) {
        return nb::str("LayoutRules({!r})").format(to_string(self.value));
      });
}

void bind_dimension_queries(nb::module_& module) {
  module.def(
      "combined_dimension", combined_dimension, "dims"_a, name_argument(),
      "One dimension with as many entries as `dims` together, by default named as the first.");
  module.def("anonymous_shape", anonymous_shape, "shape"_a,
             "The same sizes, under names that no layout splits.");
  module.def("tensor_dim_to_mesh_dim_size", tensor_dim_to_mesh_dim_size, "layout"_a, "mesh_shape"_a,
             "tensor_dim"_a, "How many ways a dimension is split.");
  module.def("tensor_dim_to_size_per_split", tensor_dim_to_size_per_split, "layout"_a,
             "mesh_shape"_a, "tensor_dim"_a, "The size of the largest part of a dimension.");
  module.def("pnum_to_processor_coordinates", pnum_to_processor_coordinates, "mesh_shape"_a,
             "pnum"_a, "A processor's coordinates. Processors are numbered in C order.");
  module.def("processor_coordinates_to_pnum", processor_coordinates_to_pnum, "mesh_shape"_a,
             "coord"_a, "The number of the processor at these coordinates.");
  module.def("pnum_to_group", pnum_to_group, "mesh_shape"_a, "group_dims"_a, "pnum"_a,
             "The number of a processor's group in processor_groups.");
  module.def("processor_groups", processor_groups, "mesh_shape"_a, "group_dims"_a,
             "The lists of processors that differ only along the mesh axes `group_dims`.");
}

template <class T>
nb::object none_or(const std::optional<T>& value) {
  return value ? nb::cast(*value) : nb::none();
}

}  // namespace

void bind_shapes(nb::module_& module) {
  bind_shape(module);
  bind_layout_rules(module);
  bind_dimension_queries(module);
  module.def("convert_to_dimension", none_or<Dimension>, "d"_a.none(),
             nb::sig("def convert_to_dimension(d: " EINLOOM_PY_DIMENSION
                     " | None) -> einloom._dimension.Dimension | None"),
             "A Dimension from a name and a size. None stays None.");
  module.def("convert_to_shape", none_or<Shape>, "x"_a.none(),
             nb::sig("def convert_to_shape(x: " EINLOOM_PY_SHAPE " | None) -> Shape | None"),
             R"(A Shape from a list of dimensions, or from "a:2,b:3". None stays None.)");
  module.def(
      "convert_to_layout_rules", [](const LayoutRules& layout) { return layout; }, "x"_a,
      R"(LayoutRules from pairs of names, or from "batch:rows,hidden:cols".)");
}

}  // namespace einloom::python
