#include "array_caster.h"

#include <nanobind/ndarray.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <array>

#include "dlpack.h"
#include "einloom/base/fail.h"
#include "einloom/runtime/array_copy.h"
#include "gil.h"

namespace nb = nanobind;

namespace einloom::python {
namespace {

nb::object checked(void* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(result));
}

PyArrayObject* as_numpy(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

// Borrowed. Looked up on first use, so that only users of bfloat16 import ml_dtypes.
PyArray_Descr* descriptor_of(DType dtype) {
  static std::array<PyArray_Descr*, kDTypes.size()> descriptors{};
  PyArray_Descr*& descriptor = descriptors[static_cast<int>(dtype)];
  if (descriptor == nullptr) {
    if (dtype == DType::BFloat16) nb::module_::import_("ml_dtypes");
    const nb::str name(name_of(dtype).data(), name_of(dtype).size());
    if (!PyArray_DescrConverter(name.ptr(), &descriptor)) throw nb::python_error();
  }
  return descriptor;
}

// For NumPy's functions that take over a reference.
PyArray_Descr* new_descriptor(DType dtype) {
  return reinterpret_cast<PyArray_Descr*>(to_numpy_dtype(dtype).release().ptr());
}

DType dtype_of_descriptor(PyArray_Descr* descriptor) {
  if (descriptor->type_num < NPY_USERDEF) {
    constexpr std::string_view kKindLetters = "buifc";  // In the order of DTypeKind.
    for (std::size_t i = 0; i < kDTypes.size(); ++i) {
      if (kDTypes[i].bytes == PyDataType_ELSIZE(descriptor) &&
          kKindLetters[static_cast<int>(kDTypes[i].kind)] == descriptor->kind) {
        return static_cast<DType>(i);
      }
    }
  } else if (descriptor->type_num == descriptor_of(DType::BFloat16)->type_num) {
    return DType::BFloat16;
  }
  return parse_dtype(nb::str(nb::handle(reinterpret_cast<PyObject*>(descriptor))).c_str());
}

// The deleter of an Array's owner when that is a NumPy array.
struct DropReference {
  void operator()(void* object) const {
    if (!nb::is_alive()) return;
    const Locked locked;
    Py_DECREF(static_cast<PyObject*>(object));
  }
};

template <class T>
nb::object capsule_of(T value) {
  auto held = std::make_unique<T>(std::move(value));
  nb::object capsule = checked(PyCapsule_New(held.get(), nullptr, [](PyObject* self) {
    delete static_cast<T*>(PyCapsule_GetPointer(self, nullptr));
  }));
  std::ignore = held.release();
  return capsule;
}

nb::object wrap(const Array& view, nb::object base, bool writable) {
  if (view.rank() > NPY_MAXDIMS) {
    fail("a NumPy array has at most {} axes, but this one needs {}.", NPY_MAXDIMS, view.rank());
  }
  std::array<npy_intp, NPY_MAXDIMS> shape;
  std::array<npy_intp, NPY_MAXDIMS> strides;
  for (int axis = 0; axis < view.rank(); ++axis) {
    shape[axis] = view.shape()[axis];
    strides[axis] = view.strides()[axis] * size_of(view.dtype());
  }
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, new_descriptor(view.dtype()), view.rank(), shape.data(), strides.data(),
      view.raw_data(), writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (PyArray_SetBaseObject(as_numpy(array), base.release().ptr()) < 0) throw nb::python_error();
  return array;
}

// numpy.from_dlpack would do, but for bfloat16.
nb::object numpy_from_dlpack(nb::object producer) {
  nb::ndarray<nb::ro> tensor = import_dlpack(std::move(producer));
  if (tensor.device_type() != nb::device::cpu::value &&
      tensor.device_type() != nb::device::cuda_host::value) {
    fail("an array must be in host memory, but this one is on DLPack device type {}.",
         tensor.device_type());
  }
  const Array view(dtype_of_dlpack(tensor.dtype()),
                   Extents(tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim()),
                   Extents(tensor.stride_ptr(), tensor.stride_ptr() + tensor.ndim()),
                   const_cast<void*>(tensor.data()));
  return wrap(view, capsule_of(std::move(tensor)), false);
}

// The gate that all data from Python passes.
Array read_numpy(nb::object object) {
  PyArrayObject* array = as_numpy(object);
  const DType dtype = dtype_of_descriptor(PyArray_DESCR(array));
  const int rank = PyArray_NDIM(array);
  Extents shape(PyArray_DIMS(array), PyArray_DIMS(array) + rank);
  Extents strides(rank);
  const int shift = std::countr_zero(static_cast<unsigned>(size_of(dtype)));
  bool readable = PyArray_ISALIGNED(array) && PyArray_ISNOTSWAPPED(array);
  for (int axis = 0; axis < rank; ++axis) {
    strides[axis] = PyArray_STRIDE(array, axis) >> shift;
    readable &= shape[axis] <= 1 || strides[axis] << shift == PyArray_STRIDE(array, axis);
  }
  if (!readable) return read_numpy(checked(PyArray_CastToType(array, new_descriptor(dtype), 0)));
  return {dtype, std::move(shape), std::move(strides), PyArray_DATA(array),
          std::shared_ptr<void>(object.release().ptr(), DropReference{})};
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

bool is_numpy_array(nb::handle object) { return PyArray_Check(object.ptr()); }

bool resembles_array(nb::handle object) {
  return is_numpy_array(object) || nb::hasattr(object, "__dlpack__");
}

bool resembles_dtype(nb::handle object) {
  return PyUnicode_Check(object.ptr()) || PyArray_DescrCheck(object.ptr()) || object.is_type();
}

Array to_array(nb::handle object) {
  if (is_numpy_array(object)) return read_numpy(nb::borrow(object));
  if (resembles_array(object)) return read_numpy(numpy_from_dlpack(nb::borrow(object)));
  nb::object array = checked(PyArray_FROM_O(object.ptr()));
  if (PyArray_ISOBJECT(as_numpy(array)) || PyArray_ISSTRING(as_numpy(array))) {
    fail<TypeError>("cannot read this {} as an array of numbers.", nb::inst_name(object).c_str());
  }
  return read_numpy(std::move(array));
}

nb::object to_numpy(const Array& array) {
  if (array.owner().use_count() == 0) return to_numpy(astype(array, array.dtype()));
  if (std::get_deleter<DropReference>(array.owner()) == nullptr) {
    return wrap(array, capsule_of(array.owner()), true);
  }
  const nb::handle base(static_cast<PyObject*>(array.owner().get()));
  return wrap(array, nb::borrow(base), PyArray_ISWRITEABLE(as_numpy(base)));
}

nb::object to_numpy_or_scalar(const Array& array) {
  if (array.rank() > 0) return to_numpy(array);
  return checked(PyArray_Scalar(array.raw_data(), descriptor_of(array.dtype()), nullptr));
}

void write_to_numpy(nb::handle out, FunctionRef<void(const Array&)> write) {
  if (!is_numpy_array(out)) {
    fail<TypeError>("out must be a NumPy array, not {}.", nb::inst_name(out).c_str());
  }
  if (PyArray_FailUnlessWriteable(as_numpy(out), "out") < 0) throw nb::python_error();
  const Array target = to_array(out);
  write(target);
  if (target.raw_data() != PyArray_DATA(as_numpy(out)) &&
      PyArray_CopyInto(as_numpy(out), as_numpy(to_numpy(target))) < 0) {
    throw nb::python_error();
  }
}

DType to_dtype(nb::handle object) {
  PyArray_Descr* descriptor = nullptr;
  if (!PyArray_DescrConverter(object.ptr(), &descriptor)) {
    if (!PyUnicode_Check(object.ptr())) throw nb::python_error();
    PyErr_Clear();
    return parse_dtype(text_of(object));
  }
  const nb::object reference = checked(descriptor);
  return dtype_of_descriptor(descriptor);
}

nb::object to_numpy_dtype(DType dtype) {
  return nb::borrow(reinterpret_cast<PyObject*>(descriptor_of(dtype)));
}

}  // namespace einloom::python
