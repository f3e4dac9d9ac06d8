#pragma once

// The whole public interface.

#include "einloom/backend/cpu/instruction_set.h"
#include "einloom/base/error.h"
#include "einloom/nn/dense.h"
#include "einloom/nn/losses.h"
#include "einloom/nn/optimizers.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/indexing.h"
#include "einloom/ops/named_einsum.h"
#include "einloom/ops/random.h"
#include "einloom/ops/reductions.h"
#include "einloom/ops/reshape.h"
#include "einloom/ops/slicing.h"
#include "einloom/ops/tensor_einsum.h"
#include "einloom/ops/variables.h"
#include "einloom/prim/view.h"
#include "einloom/runtime/array_einsum.h"
#include "einloom/runtime/runtime.h"
#include "einloom/transform/gradients.h"
