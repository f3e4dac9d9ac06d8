#include "operands.h"

#include <nanobind/stl/pair.h>

#include "array_caster.h"
#include "dlpack.h"
#include "dlpack_exchange.h"
#include "einloom/backend/cuda/backend.h"
#include "einloom/base/fail.h"
#include "gil.h"

namespace nb = nanobind;

namespace einloom::python {
namespace {

constexpr int kOnHost = -1;
constexpr int kCudaDevice = nb::device::cuda::value;

bool is_gpu_type(int device_type) {
  return device_type == kCudaDevice || device_type == nb::device::cuda_managed::value;
}

const DlpackExchange* exchange_of(nb::handle object) {
  const nb::object capsule = nb::getattr(object.type(), "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
  const auto* exchange = static_cast<const DlpackExchange*>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (exchange != nullptr && exchange->version.major != 1) exchange = exchange->earlier;
  return exchange;
}

std::shared_ptr<ManagedTensor> owning(ManagedTensor* managed) {
  return {managed, [](ManagedTensor* self) {
            if (self->deleter != nullptr) self->deleter(self);
          }};
}

Array gpu_array(DType dtype, Extents shape, const std::int64_t* strides, void* data,
                std::shared_ptr<void> owner) {
  if (reinterpret_cast<std::uintptr_t>(data) % size_of(real_type(dtype)) != 0) {
    fail("an array on a GPU must be aligned for its type, {}.", name_of(dtype));
  }
  Extents steps =
      strides == nullptr ? row_major_strides(shape) : Extents(strides, strides + shape.size());
  return {dtype, std::move(shape), std::move(steps), data, std::move(owner)};
}

// The array API's namespace, or else the package of the array's type, as for CuPy.
nb::object library_of(nb::handle array) {
  if (nb::hasattr(array, "__array_namespace__")) return array.attr("__array_namespace__")();
  return nb::module_::import_(array.type().attr("__module__").attr("partition")(".")[0]);
}

Block allocate_by_exchange(const DlpackExchange& exchange, int device, Index bytes) {
  nb::dlpack::dltensor prototype{.device = {kCudaDevice, device},
                                 .ndim = 1,
                                 .dtype = to_dlpack_dtype(DType::UInt8),
                                 .shape = &bytes};
  ManagedTensor* managed = nullptr;
  std::string reason;
  const auto report = [](void* text, const char* /*kind*/, const char* message) {
    *static_cast<std::string*>(text) = message;
  };
  if (exchange.allocate(&prototype, &managed, &reason, report) != 0) {
    fail<MemoryError>("cannot allocate {} bytes on GPU {}: {}", bytes, device, reason);
  }
  return {owning(managed),
          static_cast<std::byte*>(managed->tensor.data) + managed->tensor.byte_offset};
}

nb::object wrap_by_exchange(const DlpackExchange& exchange, const Array& result, int device) {
  struct Exported : ManagedTensor {
    Array array;
  };
  auto* exported =
      new Exported{{.version = {1, 0},
                    .deleter = [](ManagedTensor* self) { delete static_cast<Exported*>(self); }},
                   result};
  exported->tensor = {result.raw_data(),
                      {kCudaDevice, device},
                      result.rank(),
                      to_dlpack_dtype(result.dtype()),
                      const_cast<Index*>(exported->array.shape().data()),
                      const_cast<Index*>(exported->array.strides().data())};
  void* object = nullptr;
  if (exchange.to_object(exported, &object) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

}  // namespace

void Operands::expect_on(int device, nb::handle object) {
  const int expected = gpu_ ? gpu_->device : kOnHost;
  if (!first_.is_valid()) {
    first_ = object;
    if (device != kOnHost) gpu_ = Gpu{device};
  } else if (device != expected) {
    const auto place = [](int where) {
      return where == kOnHost ? "the host" : fmt::format("GPU {}", where);
    };
    fail("the arrays of a call must lie together, but one is on {} and another on {}.",
         place(expected), place(device));
  }
}

Array Operands::read(nb::handle object) {
  if (!is_numpy_array(object)) {
    if (std::optional<Array> array = read_from_gpu(object)) return *std::move(array);
  }
  expect_on(kOnHost, object);
  return to_array(object);
}

Array Operands::read_writable(nb::handle object) {
  Array array = read(object);
  const auto is_flagged = [&](const char* flag) {
    return nb::hasattr(object, flag) && object.attr(flag)().is(Py_True);
  };
  // JAX's arrays are immutable, which only the lack of this method shows.
  if (!nb::hasattr(object, "__iadd__") || is_flagged("is_conj") || is_flagged("is_neg")) {
    fail("out must be an array that can be changed in place, and this {} cannot.",
         nb::inst_name(object).c_str());
  }
  return array;
}

std::optional<Array> Operands::read_from_gpu(nb::handle object) {
  const DlpackExchange* exchange = exchange_of(object);
  // `__dlpack__` refuses a tensor whose gradient would be lost.
  if (exchange != nullptr && (!first_.is_valid() || exchange == exchange_) &&
      !nb::getattr(object, "requires_grad", nb::none()).is(Py_True)) {
    return read_by_exchange(object, *exchange);
  }
  if (!nb::hasattr(object, "__dlpack_device__")) return std::nullopt;
  const auto [device_type, device] =
      nb::cast<std::pair<int, int>>(object.attr("__dlpack_device__")());
  if (!is_gpu_type(device_type)) return std::nullopt;
  expect_on(device, object);
  must_wait_ = true;
  const auto stream = reinterpret_cast<std::uintptr_t>(gpu_.value().stream);
  const auto tensor = std::make_shared<nb::ndarray<nb::ro>>(
      import_dlpack(nb::borrow(object), nb::int_(std::max<std::uintptr_t>(stream, 1))));
  return gpu_array(dtype_of_dlpack(tensor->dtype()),
                   Extents(tensor->shape_ptr(), tensor->shape_ptr() + tensor->ndim()),
                   tensor->stride_ptr(), const_cast<void*>(tensor->data()), tensor);
}

std::optional<Array> Operands::read_by_exchange(nb::handle object, const DlpackExchange& exchange) {
  ManagedTensor* managed = nullptr;
  if (exchange.from_object(without_lazy_flags(nb::borrow(object)).ptr(), &managed) != 0)
    throw nb::python_error();
  std::shared_ptr<ManagedTensor> owner = owning(managed);
  const nb::dlpack::dltensor& tensor = managed->tensor;
  const int device = tensor.device.device_id;
  if (!is_gpu_type(tensor.device.device_type)) return std::nullopt;
  expect_on(device, object);
  if (std::exchange(exchange_, &exchange) == nullptr) {
    if (exchange.current_stream(kCudaDevice, device, &gpu_.value().stream) != 0)
      throw nb::python_error();
    gpu_.value().allocate = [&exchange, device](Index bytes) {
      return allocate_by_exchange(exchange, device, bytes);
    };
  }
  return gpu_array(dtype_of_dlpack(tensor.dtype), Extents(tensor.shape, tensor.shape + tensor.ndim),
                   tensor.strides, static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
                   std::move(owner));
}

void Operands::finish() const {
  if (!gpu_ || !must_wait_) return;
  const Unlocked unlocked;
  cuda::finish(*gpu_);
}

nb::object Operands::wrap(const Array& result) const {
  if (!gpu_) return to_numpy(result);
  finish();
  if (exchange_ != nullptr) return wrap_by_exchange(*exchange_, result, gpu_->device);

  const std::vector<std::size_t> shape(result.shape().begin(), result.shape().end());
  const nb::capsule owner(new Array(result),
                          [](void* array) noexcept { delete static_cast<Array*>(array); });
  nb::object array = nb::cast(nb::ndarray<nb::array_api>(
      result.raw_data(), shape.size(), shape.data(), owner, result.strides().data(),
      to_dlpack_dtype(result.dtype()), kCudaDevice, gpu_->device));
  const nb::object import = nb::getattr(library_of(first_), "from_dlpack", nb::none());
  return import.is_none() ? array : import(array);
}

}  // namespace einloom::python
