#pragma once

// What arrays on the host and on a GPU share of the DLPack protocol.

#include <nanobind/ndarray.h>

#include "einloom/base/dtype.h"

namespace einloom::python {

DType dtype_of_dlpack(nanobind::dlpack::dtype type);
nanobind::dlpack::dtype to_dlpack_dtype(DType dtype);

/// The producer's tensor. For a GPU, `stream` is the number of the one that will read it.
nanobind::ndarray<nanobind::ro> import_dlpack(nanobind::object producer,
                                              nanobind::handle stream = nanobind::none());

/// PyTorch keeps negation and conjugation as flags, which DLPack cannot express.
nanobind::object without_lazy_flags(nanobind::object producer);

}  // namespace einloom::python
