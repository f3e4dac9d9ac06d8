#pragma once

#include <cudnn.h>

#include "einloom/backend/cuda/run/routine.h"

namespace einloom::cuda {

/// Calls `use` with the device's handle, which threads take in turn. Throws Declined if cuDNN isn't
/// installed.
void with_cudnn(const Device& device, CUstream stream, FunctionRef<void(cudnnHandle_t)> use);

}  // namespace einloom::cuda
