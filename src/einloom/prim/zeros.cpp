#include "einloom/prim/zeros.h"

#include "einloom/prim/input.h"
#include "einloom/prim/view.h"

namespace einloom {

Tensor zeros_like(const Tensor& x) {
  return prim::broadcast(prim::scalar(x.mesh(), 0, x.dtype()), x.shape());
}

}  // namespace einloom
