#pragma once

// Python functions that a graph keeps. One that holds a tensor of that graph makes a cycle through
// C++, which this lets Python's collector see.

#include <nanobind/nanobind.h>

#include <memory>

#include "einloom/ir/tensor.h"
#include "gil.h"

namespace einloom::python {

struct KeptFunctions;

/// It may be copied and dropped without the GIL.
class KeptFunction {
 public:
  KeptFunction(const Graph& graph, const nanobind::callable& function);

  nanobind::object operator()(const nanobind::tuple& arguments) const;

 private:
  std::shared_ptr<KeptFunctions> all_;
  Py_ssize_t index_;
};

/// The slots of the classes Graph, Mesh, Tensor, Update and Runtime. A runtime shares its handle
/// with its programs, so each of those must keep the runtime's Python object alive.
nanobind::type_slots collectable_handle();

}  // namespace einloom::python
