#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "einloom/backend/cuda/gpu.h"
#include "einloom/base/array.h"

namespace einloom::python {

struct DlpackExchange;

/// Reads the arrays of one call, which all lie on the host or all on one GPU, and returns its
/// result likewise. It needs the GIL.
///
/// If the arrays' library tells its current stream, as PyTorch does, the work is queued there like
/// the library's own. Otherwise it follows what the library has queued, and the call waits for it.
class Operands {
 public:
  Array read(nanobind::handle object);
  /// For an array on the GPU that is to be overwritten.
  Array read_writable(nanobind::handle object);

  /// Nothing if the arrays lie on the host.
  const std::optional<Gpu>& gpu() const { return gpu_; }

  /// On a GPU, this is an array of the first operand's library.
  nanobind::object wrap(const Array& result) const;
  /// For a call that has no result to wrap.
  void finish() const;

 private:
  std::optional<Array> read_from_gpu(nanobind::handle object);
  std::optional<Array> read_by_exchange(nanobind::handle object, const DlpackExchange& exchange);
  void expect_on(int device, nanobind::handle object);

  nanobind::handle first_;
  std::optional<Gpu> gpu_;
  const DlpackExchange* exchange_ = nullptr;  // That of the first operand.
  bool must_wait_ = false;
};

}  // namespace einloom::python
