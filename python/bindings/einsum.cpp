#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <limits>

#include "array_caster.h"
#include "bindings.h"
#include "einsum_arguments.h"
#include "gil.h"
#include "graph_casters.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

// Lets other threads run, unless the work takes less time than getting the GIL back could. The
// product of the operands' sizes bounds the work of any contraction of them.
class ReleaseGilUnlessTiny {
 public:
  explicit ReleaseGilUnlessTiny(std::span<const Array> operands) {
    constexpr double kTinyWork = 1 << 16;
    double work = 1;
    for (const Array& operand : operands) {
      for (const Index size : operand.shape())
        work *= static_cast<double>(std::max<Index>(size, 1));
    }
    if (work > kTinyWork) release_.emplace();
  }

 private:
  std::optional<Unlocked> release_;
};

nb::object einsum_arrays(const nb::args& arguments, nb::handle out, nb::handle dtype,
                         nb::handle order, nb::handle casting, nb::handle optimize,
                         nb::handle memory_limit) {
  if (has_tensor_operands(arguments) || (!arguments.empty() && is_tensor_list(arguments[0]))) {
    throw nb::next_overload();
  }
  const EinsumCall call(arguments);
  Operands reader;
  const std::vector<Array> operands = call.arrays(reader);
  EinsumOptions options{
      .order = to_result_order(order), .casting = to_casting(casting), .gpu = reader.gpu()};
  if (!dtype.is_none()) options.dtype = to_dtype(dtype);
  read_optimize(optimize, memory_limit, operands, options);
  const auto compute = [&] {
    const ReleaseGilUnlessTiny release(operands);
    return einsum(call.equation(), operands, options);
  };
  if (out.is_none()) return options.gpu ? reader.wrap(compute()) : to_numpy_or_scalar(compute());
  if (options.gpu) {
    options.out = reader.read_writable(out);
    compute();
    reader.finish();
    return nb::borrow(out);
  }
  write_to_numpy(out, [&](const Array& target) {
    options.out = target;
    compute();
  });
  return nb::borrow(out);
}

EinsumPath plan_einsum(const nb::args& arguments, nb::handle dtype, nb::handle optimize,
                       nb::handle memory_limit) {
  const EinsumCall call(arguments);
  const bool of_tensors = has_tensor_operands(arguments);
  Operands reader;
  const std::vector<Array> operands = of_tensors ? call.tensor_layouts() : call.arrays(reader);
  EinsumOptions options{.casting = Casting::Unsafe, .gpu = reader.gpu()};
  if (of_tensors) options.memory_limit = std::numeric_limits<Index>::max();  // Never sliced.
  if (!dtype.is_none()) options.dtype = to_dtype(dtype);
  read_optimize(optimize, memory_limit, operands, options);
  const ReleaseGilUnlessTiny release(operands);
  return einsum_path(call.equation(), operands, options);
}

nb::object dot_arrays(const Operands& reader, const std::array<Array, 2>& operands,
                      const DotDimensions& dimensions, const DotOptions& options) {
  const auto compute = [&] {
    const ReleaseGilUnlessTiny release(operands);
    return dot_general(operands[0], operands[1], dimensions, options, reader.gpu());
  };
  return reader.wrap(compute());
}

nb::tuple to_python(const PartialShape& shape) {
  nb::list sizes;
  for (const std::optional<Index>& size : shape) sizes.append(size ? nb::cast(*size) : nb::none());
  return nb::tuple(sizes);
}

nb::list to_python(const Path& path) {
  nb::list entries;
  for (const std::vector<int>& entry : path) {
    entries.append(entry.size() == 1 ? nb::make_tuple(entry[0])
                                     : nb::make_tuple(entry[0], entry[1]));
  }
  return entries;
}

// What numpy.einsum_path returns.
nb::tuple numpy_pair(const EinsumPath& plan) {
  nb::list path = to_python(plan.path());
  path.insert(0, "einsum_path");
  return nb::make_tuple(path, plan.report());
}

void bind_einsum_path(nb::module_& module) {
  nb::class_<EinsumPath> plan(module, "EinsumPath",
                              "How an einsum would run. Print it, pass it as `optimize`, or unpack "
                              "it into the path and report that numpy.einsum_path returns.");
  const auto def_figure = [&](const char* name, double Schedule::* figure, const char* doc) {
    plan.def_prop_ro(
        name, [figure](const EinsumPath& self) { return self.schedule().*figure; }, doc);
  };
  def_figure("flops", &Schedule::flops, "Multiplications and additions, over all slices.");
  def_figure("largest_intermediate", &Schedule::largest_intermediate,
             "The elements of the largest array that is neither an operand nor the result.");
  def_figure("workspace_bytes", &Schedule::workspace_bytes,
             "The most memory that intermediates take at once.");
  def_figure("slices", &Schedule::slice_count, "How many slices the memory limit calls for.");
  plan.def_prop_ro("naive_flops", &EinsumPath::naive_flops,
                   "The flops of one loop over all labels.")
      .def_prop_ro(
          "path", [](const EinsumPath& self) { return to_python(self.path()); },
          nb::sig("def path(self) -> list[tuple[int, ...]]"), "The order, as opt_einsum writes it.")
      .def("__repr__", &EinsumPath::report)
      .def(
          "__iter__", [](const EinsumPath& self) { return nb::iter(numpy_pair(self)); },
          nb::sig("def __iter__(self) -> collections.abc.Iterator[typing.Any]"))
      .def(
          "__getitem__",
          [](const EinsumPath& self, int index) -> nb::object {
            return numpy_pair(self).attr("__getitem__")(index);
          },
          nb::sig("def __getitem__(self, index: int, /) -> typing.Any"));

  module.def(
      "einsum_path", plan_einsum, "operands"_a, "dtype"_a = nb::none(), "optimize"_a = true,
      "memory_limit"_a = nb::none(),
      nb::sig("def einsum_path(*operands: typing.Any, dtype: numpy.typing.DTypeLike | None = "
              "None, optimize: typing.Any = True, memory_limit: float | None = None) -> "
              "EinsumPath"),
      "The order, flops and largest intermediate of the einsum with these arguments.");
}

// Spelled once for the signatures below.
#define EINLOOM_PY_PARTIAL_SHAPE "collections.abc.Sequence[int | None]"

void bind_shape_inference(nb::module_& module) {
  module.def(
      "einsum_shape",
      [](std::string_view equation, const nb::args& shapes) -> nb::object {
        std::vector<std::optional<PartialShape>> known;
        for (const nb::handle shape : shapes) {
          known.push_back(shape.is_none() ? std::nullopt : std::optional(to_partial_shape(shape)));
        }
        const std::optional<PartialShape> result = einsum_shape(equation, known);
        return result ? nb::object(to_python(*result)) : nb::object(nb::none());
      },
      "equation"_a, "shapes"_a,
      nb::sig("def einsum_shape(equation: str, *shapes: " EINLOOM_PY_PARTIAL_SHAPE
              " | None) -> tuple[int | None, ...] | None"),
      "The shape of an einsum's result. None is an unknown size, or a shape of unknown rank.");
  module.def(
      "dot_general_shape",
      [](nb::handle lhs, nb::handle rhs, nb::handle dimension_numbers) {
        return to_python(dot_general_shape(to_partial_shape(lhs), to_partial_shape(rhs),
                                           to_dot_dimensions(dimension_numbers)));
      },
      "lhs_shape"_a, "rhs_shape"_a, "dimension_numbers"_a,
      nb::sig("def dot_general_shape(lhs_shape: " EINLOOM_PY_PARTIAL_SHAPE
              ", rhs_shape: " EINLOOM_PY_PARTIAL_SHAPE
              ", dimension_numbers: " EINLOOM_PY_DOT_DIMENSIONS ") -> tuple[int | None, ...]"),
      "The shape of a dot_general's result. None is an unknown size.");
}

}  // namespace

void bind_einsum(nb::module_& module) {
  bind_einsum_path(module);
  bind_shape_inference(module);

  module.def(
      "einsum", einsum_arrays, "operands"_a, "out"_a = nb::none(), "dtype"_a = nb::none(),
      "order"_a.none() = "K", "casting"_a = "safe", "optimize"_a.none() = true,
      "memory_limit"_a = nb::none(),
      nb::sig(
          "def einsum(*operands: typing.Any, out: numpy.typing.NDArray[typing.Any] | None = "
          "None, dtype: numpy.typing.DTypeLike | None = None, order: str | None = 'K', casting: "
          "str = 'safe', optimize: typing.Any = True, memory_limit: float | None = None) -> "
          "typing.Any"),
      R"(Contracts arrays as numpy.einsum does: einsum("ij,jk->ik", a, b), or the sublist form.

The result is a new array, in C order unless `order` is "F" or "A". Labels may repeat in the output.
The order of the contractions is always optimised: `optimize` takes "optimal" for a longer search,
or a path to follow. Intermediates are sliced to fit in `memory_limit` bytes.
Arrays on a GPU give an array of the same library on that GPU.)");

  module.def(
      "dot_general",
      [](nb::handle lhs, nb::handle rhs, nb::handle dimension_numbers, nb::handle precision,
         nb::handle preferred_element_type) {
        if (!is_numpy_array(lhs) && nb::isinstance<Tensor>(lhs) && nb::isinstance<Tensor>(rhs)) {
          throw nb::next_overload();
        }
        Operands reader;
        return dot_arrays(reader, {reader.read(lhs), reader.read(rhs)},
                          to_dot_dimensions(dimension_numbers),
                          to_dot_options(precision, preferred_element_type));
      },
      "lhs"_a, "rhs"_a, "dimension_numbers"_a, "precision"_a = nb::none(),
      "preferred_element_type"_a = nb::none(),
      nb::sig("def dot_general(lhs: numpy.typing.ArrayLike, rhs: "
              "numpy.typing.ArrayLike, " EINLOOM_PY_DOT_ARGUMENTS ") -> "
              "numpy.typing.NDArray[typing.Any]"),
      R"(A batched product over ((lhs_contracting, rhs_contracting), (lhs_batch, rhs_batch)).

The result has the batch axes, then the other axes of lhs, then those of rhs. Its type, and that of
the sums, is `preferred_element_type` if given. On a GPU, `precision="high"` allows TensorFloat-32;
everything else is computed as "highest".)");

  module.def(
      "tensordot",
      [](nb::handle a, nb::handle b, nb::handle axes) {
        Operands reader;
        const std::array operands{reader.read(a), reader.read(b)};
        return dot_arrays(reader, operands,
                          to_tensordot_dimensions(axes, operands[0].rank(), operands[1].rank()),
                          {});
      },
      "a"_a, "b"_a, "axes"_a = 2,
      nb::sig("def tensordot(a: numpy.typing.ArrayLike, b: numpy.typing.ArrayLike, axes: int | "
              "collections.abc.Sequence[int | collections.abc.Sequence[int]] = 2) -> "
              "numpy.typing.NDArray[typing.Any]"),
      "As numpy.tensordot. With einsum and transpose, it makes Einloom a back end of opt_einsum.");
  module.def(
      "transpose",
      [](const Array& a, nb::handle axes) { return to_numpy(a).attr("transpose")(axes); }, "a"_a,
      "axes"_a = nb::none(),
      nb::sig("def transpose(a: numpy.typing.ArrayLike, axes: collections.abc.Sequence[int] | None "
              "= None) -> numpy.typing.NDArray[typing.Any]"),
      "As numpy.transpose: a view of an array with its axes permuted.");
}

}  // namespace einloom::python
