#pragma once

// DLPack 1.3's table of C functions, which a producer's type may offer beside `__dlpack__`. It
// tells the producer's current stream, and a call through it takes a fraction of a microsecond.

#include <nanobind/ndarray.h>

#include <cstdint>

namespace einloom::python {

struct DlpackVersion {
  std::uint32_t major;
  std::uint32_t minor;
};

struct ManagedTensor {
  DlpackVersion version;
  void* context;
  void (*deleter)(ManagedTensor* self);
  std::uint64_t flags;
  nanobind::dlpack::dltensor tensor;
};

/// Each returns 0 on success. All but `allocate` need the GIL, and set Python's error.
struct DlpackExchange {
  DlpackVersion version;
  const DlpackExchange* earlier;
  int (*allocate)(nanobind::dlpack::dltensor* prototype, ManagedTensor** result, void* context,
                  void (*report)(void* context, const char* kind, const char* message));
  int (*from_object)(void* object, ManagedTensor** result);
  int (*to_object)(ManagedTensor* tensor, void** object);
  int (*view_object)(void* object, nanobind::dlpack::dltensor* result);  ///< It may be null.
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** stream);
};

}  // namespace einloom::python
