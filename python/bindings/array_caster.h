#pragma once

// Array and DType as Python sees them: NumPy arrays and dtypes. Everything here needs the GIL.

#include <nanobind/nanobind.h>

#include <exception>
#include <optional>

#include "einloom/base/array.h"
#include "einloom/base/function_ref.h"

namespace einloom::python {

/// Loads NumPy's C interface. The module calls it once, before anything else here.
void import_numpy();

bool is_numpy_array(nanobind::handle object);
inline bool is_text(nanobind::handle object) { return nanobind::isinstance<nanobind::str>(object); }
/// The UTF-8 of a str. Unlike `c_str`, it raises an error for a lone surrogate.
inline std::string_view view_of(nanobind::handle text) {
  Py_ssize_t size = 0;
  const char* const bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw nanobind::python_error();
  return {bytes, static_cast<std::size_t>(size)};
}
inline std::string text_of(nanobind::handle text) { return std::string(view_of(text)); }
inline bool is_list(nanobind::handle object) {
  return nanobind::isinstance<nanobind::tuple>(object) ||
         nanobind::isinstance<nanobind::list>(object);
}

/// Reads a NumPy array or a DLPack tensor in place, and anything else as numpy.asarray does. Only
/// misaligned or byte-swapped data is copied. The result keeps its memory alive, and may be dropped
/// without the GIL.
Array to_array(nanobind::handle object);

/// A NumPy array that shares the memory of `array`, or a copy if `array` has no owner.
nanobind::object to_numpy(const Array& array);

/// As to_numpy, but an array of rank 0 becomes a NumPy scalar.
nanobind::object to_numpy_or_scalar(const Array& array);

/// Lets `write` fill the writable NumPy array `out`, in place unless to_array would copy it.
void write_to_numpy(nanobind::handle out, FunctionRef<void(const Array&)> write);

/// From a name, a NumPy dtype or a scalar type.
DType to_dtype(nanobind::handle object);
nanobind::object to_numpy_dtype(DType dtype);

/// Whether a failure to convert `object` is worth its own message, instead of a list of overloads.
bool resembles_array(nanobind::handle object);
bool resembles_dtype(nanobind::handle object);

/// What the casters share. nanobind forbids throwing while it matches overloads, so an error is
/// kept until the function asks for the value.
template <class T, auto convert, auto resembles, auto convert_back>
class DeferringCaster {
 public:
  using Value = T;
  template <class U>
  using Cast = nanobind::detail::movable_cast_t<U>;

  bool from_python(nanobind::handle object, std::uint32_t flags,
                   nanobind::detail::cleanup_list* /*cleanup*/) noexcept {
    const bool last_pass =
        flags & static_cast<std::uint32_t>(nanobind::detail::cast_flags::convert);
    value_.reset();
    constexpr bool kTakesNone = std::is_constructible_v<T, std::nullopt_t>;
    if ((object.is_none() && !kTakesNone) || !(last_pass || resembles(object))) return false;
    try {
      value_ = convert(object);
      return true;
    } catch (...) {
      error_ = std::current_exception();
      return last_pass && resembles(object);
    }
  }

  static nanobind::handle from_cpp(const T& value, nanobind::rv_policy /*policy*/,
                                   nanobind::detail::cleanup_list* /*cleanup*/) noexcept {
    try {
      return convert_back(value).release();
    } catch (nanobind::python_error& error) {
      error.restore();
    } catch (const std::exception& error) {
      PyErr_SetString(PyExc_MemoryError, error.what());
    }
    return {};
  }

  template <class U>
  bool can_cast() const noexcept {
    return value_.has_value();
  }
  explicit operator T*() { return &get(); }
  explicit operator T&() { return get(); }
  explicit operator T&&() { return std::move(get()); }

 private:
  T& get() {
    if (!value_) std::rethrow_exception(error_);
    return *value_;
  }

  std::optional<T> value_;
  std::exception_ptr error_;
};

using ArrayCaster = DeferringCaster<Array, to_array, resembles_array, to_numpy>;
using DTypeCaster = DeferringCaster<DType, to_dtype, resembles_dtype, to_numpy_dtype>;

}  // namespace einloom::python

namespace nanobind::detail {

template <>
struct type_caster<einloom::Array> : einloom::python::ArrayCaster {
  static constexpr auto Name =
      io_name("numpy.typing.ArrayLike", "numpy.typing.NDArray[typing.Any]");
};

template <>
struct type_caster<einloom::DType> : einloom::python::DTypeCaster {
  static constexpr auto Name = io_name("numpy.typing.DTypeLike", "numpy.dtype[typing.Any]");
};

}  // namespace nanobind::detail
