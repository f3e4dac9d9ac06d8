#include "dlpack.h"

#include <array>

#include "einloom/base/fail.h"

namespace nb = nanobind;

namespace einloom::python {

nb::dlpack::dtype to_dlpack_dtype(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  constexpr std::array kKindCodes{Code::Bool, Code::UInt, Code::Int, Code::Float, Code::Complex};
  const Code code =
      dtype == DType::BFloat16 ? Code::Bfloat : kKindCodes[static_cast<int>(kind_of(dtype))];
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_of_dlpack(nb::dlpack::dtype type) {
  for (std::size_t i = 0; i < kDTypes.size(); ++i) {
    if (type == to_dlpack_dtype(static_cast<DType>(i))) return static_cast<DType>(i);
  }
  fail<TypeError>("unsupported DLPack element type: code {}, {} bits, {} lanes.", type.code,
                  type.bits, type.lanes);
}

nb::object without_lazy_flags(nb::object producer) {
  for (const char* resolve : {"resolve_neg", "resolve_conj"}) {
    if (nb::hasattr(producer, resolve)) producer = producer.attr(resolve)();
  }
  return producer;
}

nb::ndarray<nb::ro> import_dlpack(nb::object producer, nb::handle stream) {
  const nb::object method = without_lazy_flags(std::move(producer)).attr("__dlpack__");
  nb::dict options;
  if (!stream.is_none()) options["stream"] = stream;
  nb::object capsule;
  try {
    capsule = method(nb::arg("max_version") = nb::make_tuple(1, 0), **options);
  } catch (const nb::python_error& error) {
    // The protocol has producers from before version 1 refuse the keyword.
    if (!error.matches(PyExc_TypeError)) throw;
    capsule = method(**options);
  }
  nb::ndarray<nb::ro> tensor;
  if (!nb::try_cast(capsule, tensor)) fail<TypeError>("__dlpack__ returned no DLPack tensor.");
  return tensor;
}

}  // namespace einloom::python
