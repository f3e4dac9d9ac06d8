// In place of run/, in a build without CUDA.

#include "einloom/backend/cuda/backend.h"
#include "einloom/base/error.h"

namespace einloom::cuda {
namespace {

[[noreturn]] void refuse() {
  throw ValueError(
      "this build of Einloom has no CUDA back end. Build it where CUDA 13's toolkit is installed.");
}

}  // namespace

int device_count() { refuse(); }
Index usable_memory(int) { refuse(); }
std::shared_ptr<const Backend> make_backend(int, bool, const HostBackend&) { refuse(); }

Chain plan_chain(const Gpu&, const std::vector<ChainStep>&, const Extents&) { refuse(); }
Block allocate(const Gpu&, Index, std::string_view) { refuse(); }
void finish(const Gpu&) { refuse(); }

}  // namespace einloom::cuda
