#pragma once

// What a GPU is asked to do: a generated kernel, or one call of a library.

#include <bit>
#include <string>
#include <variant>

#include "einloom/backend/cuda/plan/operand.h"

namespace einloom::cuda {

/// Its one argument has, for each instance, an equal share of the launch's addresses and then of
/// `numbers`, eight bytes each.
struct Kernel {
  std::string name;
  std::string source;
  Index blocks;
  int threads;
  int shared_bytes = 0;
  Extents numbers;
  int instances = 1;

  /// The argument has room for so many, so that few variants are compiled.
  int room() const { return static_cast<int>(std::bit_ceil<unsigned>(instances)); }
  std::string text() const {
    return "constexpr int kInstances = " + std::to_string(room()) + ";\n" + source;
  }
};

/// cuBLASLt's c = a · b, on column-major matrices. The addresses are those of a, b and c.
struct Gemm {
  struct Matrix {
    DType dtype;
    bool is_transposed;
    Index leading;
    Index batch_stride;
  };
  Index batches;
  Index m;
  Index n;
  Index k;
  Matrix a;
  Matrix b;
  Matrix c;
  DType accumulator;
  bool allows_tf32 = false;
};

/// cuFFT's unscaled transform of lines. The addresses are those of the input and the output.
struct Fourier {
  struct Lines {
    DType dtype;
    Index stride;
    Index distance;  ///< From one line to the next.
  };
  Index length;
  Index count;
  bool is_forward;
  Lines from;
  Lines to;
};

/// cuDNN's correlation without padding, on dense arrays with the channels last. The addresses are
/// those of the images, the filters and the responses.
struct Convolution {
  bool gives_filters;  ///< Their gradient, from the other two; or else the responses.
  DType dtype;
  // Batch or filter, channel, and then space.
  Extents images;
  Extents filters;
  Extents responses;
  // By axis of space.
  Extents strides;
  Extents dilations;
  bool allows_tf32 = false;
};

/// cuDNN's attention. The addresses are those of the operands in the order of `Role`.
struct LibraryAttention {
  enum Role { kQ, kK, kV, kY, kLogSums, kDy, kDq, kDk, kDv };
  struct Array {
    Extents shape;  ///< Batch, head, position, channel.
    Extents strides;

    auto operator<=>(const Array&) const = default;
  };
  DType dtype;
  double scale;
  bool is_causal;
  std::vector<Array> arrays;  ///< A backward pass has them all, and a forward one up to kLogSums.

  auto operator<=>(const LibraryAttention&) const = default;
};

struct Launch {
  std::variant<Kernel, Gemm, Fourier, Convolution, LibraryAttention> work;
  std::vector<Place> places;
};

}  // namespace einloom::cuda
