#include "einsum_arguments.h"

#include <algorithm>
#include <array>

#include "array_caster.h"
#include "einloom/base/fail.h"

namespace nb = nanobind;

namespace einloom::python {
namespace {

[[noreturn]] void fail_type(std::string_view expectation, nb::handle object) {
  fail<TypeError>("{}, not {}.", expectation, nb::inst_name(object).c_str());
}

std::string_view to_text(nb::handle object, std::string_view expectation) {
  if (!is_text(object)) fail_type(expectation, object);
  return view_of(object);
}

nb::tuple to_tuple(nb::handle object, std::string_view expectation) {
  if (is_text(object) || !PySequence_Check(object.ptr())) fail_type(expectation, object);
  if (PySequence_Size(object.ptr()) > kMaxLabelNumber)
    fail("{}, but this is far too long.", expectation);
  PyErr_Clear();  // It may have no length.
  return nb::tuple(object);
}

template <class Integer>
Integer to_integer(nb::handle object, std::string_view expectation) {
  if (!PyIndex_Check(object.ptr())) fail_type(expectation, object);
  const Py_ssize_t value = PyNumber_AsSsize_t(object.ptr(), PyExc_ValueError);
  if (value == -1 && PyErr_Occurred()) throw nb::python_error();
  if (static_cast<Integer>(value) != value) fail("{}, but {} is out of range.", expectation, value);
  return static_cast<Integer>(value);
}

std::vector<int> to_integers(nb::handle object, std::string_view expectation) {
  std::vector<int> numbers;
  for (const nb::handle item : to_tuple(object, expectation)) {
    numbers.push_back(to_integer<int>(item, expectation));
  }
  return numbers;
}

nb::tuple to_pair(nb::handle object, std::string_view expectation) {
  nb::tuple pair = to_tuple(object, expectation);
  if (pair.size() != 2) fail("{}, but a pair has {} entries.", expectation, pair.size());
  return pair;
}

std::vector<int> to_sublist(nb::handle object) {
  constexpr std::string_view kExpectation =
      "einsum: without an equation, each operand is followed by a list of integers and Ellipsis";
  std::vector<int> labels;
  for (const nb::handle item : to_tuple(object, kExpectation)) {
    const bool is_ellipsis = item.is(Py_Ellipsis);
    labels.push_back(is_ellipsis ? kEllipsis : to_integer<int>(item, kExpectation));
    if (!is_ellipsis && labels.back() < 0) fail("einsum: the label {} is negative.", labels.back());
  }
  return labels;
}

// A limit may be a float, such as 1e9.
Index to_limit(nb::handle limit, Index unit) {
  constexpr double kNoLimit = 0x1p62;
  if (!PyIndex_Check(limit.ptr()) && !PyFloat_Check(limit.ptr())) {
    fail_type("einsum: a memory limit must be a number", limit);
  }
  const double count = nb::cast<double>(nb::float_(limit));
  if (!(count >= 0)) fail("einsum: a memory limit must be at least 0, not {}.", count);
  return static_cast<Index>(std::min(count * static_cast<double>(unit), kNoLimit));
}

// NumPy's and opt_einsum's names choose between the two efforts of one search.
bool is_thorough(std::string_view name) {
  constexpr std::array<std::string_view, 2> kUsual{"auto", "greedy"};
  constexpr std::array<std::string_view, 3> kThorough{"optimal", "auto-hq", "dp"};
  if (std::ranges::count(kThorough, name) > 0) return true;
  if (std::ranges::count(kUsual, name) > 0) return false;
  fail(R"(einsum: optimize must be "auto", "greedy", "optimal", "auto-hq" or "dp", not "{}".)",
       name);
}

}  // namespace

bool has_tensor_operands(const nb::args& arguments) {
  if (arguments.size() < 2) return false;
  const nb::handle first = arguments[0];
  const nb::handle operand = is_text(first) || PyBytes_Check(first.ptr()) ? arguments[1] : first;
  return !is_numpy_array(operand) && nb::isinstance<Tensor>(operand);
}

EinsumCall::EinsumCall(const nb::args& arguments)
    : arguments_(arguments), operand_count_(arguments.size() - 1) {
  if (arguments.size() < 2) {
    fail("einsum: give an equation and its operands, or operands and their lists of labels.");
  }
  const nb::handle first = arguments[0];
  if (is_text(first)) {
    given_ = view_of(first);
  } else if (PyBytes_Check(first.ptr())) {
    given_ = {PyBytes_AS_STRING(first.ptr()), nb::len(first)};
  } else {
    first_ = 0;
    step_ = 2;
    operand_count_ = arguments.size() / 2;
    std::vector<std::vector<int>> sublists;
    for (std::size_t i = 1; i < arguments.size(); i += 2)
      sublists.push_back(to_sublist(arguments[i]));
    std::optional<std::vector<int>> output;
    if (arguments.size() % 2 == 1) output = to_sublist(arguments[arguments.size() - 1]);
    spelled_ = equation_from_sublists(sublists, output);
  }
}

std::vector<Array> EinsumCall::arrays(Operands& reader) const {
  std::vector<Array> arrays;
  arrays.reserve(operand_count_);
  for (std::size_t i = 0; i < operand_count_; ++i) arrays.push_back(reader.read(operand(i)));
  return arrays;
}

std::vector<Tensor> EinsumCall::tensors() const {
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < operand_count_; ++i) {
    if (!nb::isinstance<Tensor>(operand(i))) {
      fail_type("einsum: beside a tensor, each operand must be one (see import_array)", operand(i));
    }
    tensors.push_back(nb::cast<Tensor>(operand(i)));
  }
  return tensors;
}

std::vector<Array> EinsumCall::tensor_layouts() const {
  std::vector<Array> layouts;
  for (const Tensor& tensor : tensors()) {
    const Extents shape = tensor.shape().to_integer_list();
    layouts.emplace_back(tensor.dtype(), shape, row_major_strides(shape), nullptr);
  }
  return layouts;
}

ResultOrder to_result_order(nb::handle order) {
  if (order.is_none()) return ResultOrder::C;
  const std::string_view name = to_text(order, "einsum: order must be a string");
  if (name == "K" || name == "C" || name == "k" || name == "c") return ResultOrder::C;
  if (name == "F" || name == "f") return ResultOrder::Fortran;
  if (name == "A" || name == "a") return ResultOrder::FortranIfAllOperandsAre;
  fail(R"(einsum: order must be "C", "F", "A" or "K", not "{}".)", name);
}

Casting to_casting(nb::handle casting) {
  return parse_casting(to_text(casting, "einsum: casting must be a string"));
}

void read_optimize(nb::handle optimize, nb::handle memory_limit, const std::vector<Array>& operands,
                   EinsumOptions& options) {
  constexpr std::string_view kExpectation =
      "einsum: optimize must be a bool, a name, a name with a limit, or a list of tuples of "
      "integers";
  if (!memory_limit.is_none()) options.memory_limit = to_limit(memory_limit, 1);
  if (optimize.is_none() || PyBool_Check(optimize.ptr())) return;
  if (is_text(optimize)) {
    options.optimize.thorough = is_thorough(view_of(optimize));
    return;
  }
  if (nb::isinstance<EinsumPath>(optimize)) {
    options.optimize.path = nb::cast<const EinsumPath&>(optimize).path();
    return;
  }

  const nb::tuple entries = to_tuple(optimize, kExpectation);
  const bool is_named = !entries.empty() && is_text(entries[0]);
  if (is_named && view_of(entries[0]) != "einsum_path") {
    if (entries.size() != 2) fail_type(kExpectation, optimize);
    options.optimize.thorough = is_thorough(view_of(entries[0]));
    std::vector<DType> dtypes(operands.size());
    std::ranges::transform(operands, dtypes.begin(), &Array::dtype);
    const DType element = einsum_types(dtypes, options.dtype, {}, Casting::Unsafe).accumulator;
    const Index limit = to_limit(entries[1], size_of(element));
    options.memory_limit = std::min(limit, options.memory_limit.value_or(limit));
    return;
  }
  Path& path = options.optimize.path.emplace();
  for (std::size_t i = is_named ? 1 : 0; i < entries.size(); ++i) {
    path.push_back(to_integers(entries[i], kExpectation));
  }
}

DotDimensions to_dot_dimensions(nb::handle dimension_numbers) {
  constexpr std::string_view kExpectation =
      "dot_general: dimension_numbers must be ((lhs_contracting, rhs_contracting), (lhs_batch, "
      "rhs_batch)), each a sequence of integers";
  const nb::tuple both = to_pair(dimension_numbers, kExpectation);
  const nb::tuple contracting = to_pair(both[0], kExpectation);
  const nb::tuple batch = to_pair(both[1], kExpectation);
  return {to_integers(contracting[0], kExpectation), to_integers(contracting[1], kExpectation),
          to_integers(batch[0], kExpectation), to_integers(batch[1], kExpectation)};
}

DotOptions to_dot_options(nb::handle precision, nb::handle preferred_element_type) {
  constexpr std::string_view kExpectation =
      "dot_general: precision must be a name or a pair of them";
  const auto read = [&](nb::handle name) {
    return name.is_none() ? Precision::Default : parse_precision(to_text(name, kExpectation));
  };
  DotOptions options;
  if (precision.is_none() || is_text(precision)) {
    options.precision.fill(read(precision));
  } else {
    const nb::tuple pair = to_pair(precision, kExpectation);
    options.precision = {read(pair[0]), read(pair[1])};
  }
  if (!preferred_element_type.is_none()) {
    options.preferred_element_type = to_dtype(preferred_element_type);
  }
  return options;
}

DotDimensions to_tensordot_dimensions(nb::handle axes, int lhs_rank, int rhs_rank) {
  constexpr std::string_view kExpectation =
      "tensordot: axes must be a count or a pair of axis lists";
  DotDimensions dimensions;
  if (!PySequence_Check(axes.ptr())) {
    const int count = to_integer<int>(axes, kExpectation);
    if (count < 0 || count > std::min(lhs_rank, rhs_rank)) {
      fail("tensordot: cannot contract {} axes of ranks {} and {}.", count, lhs_rank, rhs_rank);
    }
    for (int i = 0; i < count; ++i) {
      dimensions.lhs_contracting.push_back(lhs_rank - count + i);
      dimensions.rhs_contracting.push_back(i);
    }
    return dimensions;
  }
  const auto read = [&](nb::handle side, int rank) {
    std::vector<int> list = PySequence_Check(side.ptr())
                                ? to_integers(side, kExpectation)
                                : std::vector{to_integer<int>(side, kExpectation)};
    for (int& axis : list) axis += axis < 0 && axis >= -rank ? rank : 0;
    return list;
  };
  const nb::tuple pair = to_pair(axes, kExpectation);
  return {read(pair[0], lhs_rank), read(pair[1], rhs_rank)};
}

PartialShape to_partial_shape(nb::handle shape) {
  constexpr std::string_view kExpectation = "a shape must be a sequence of integers and None";
  PartialShape sizes;
  for (const nb::handle size : to_tuple(shape, kExpectation)) {
    sizes.emplace_back();
    if (!size.is_none()) sizes.back() = to_integer<Index>(size, kExpectation);
  }
  return sizes;
}

}  // namespace einloom::python
