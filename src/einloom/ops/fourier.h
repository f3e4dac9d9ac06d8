#pragma once

// Discrete Fourier transforms that stay split: one dimension at a time is made whole, by an
// all-to-all if it is split. Results are complex64, or complex128 for float64 or complex128 input.

#include <optional>
#include <string>

#include "einloom/ir/tensor.h"

namespace einloom {

struct FftOptions {
  /// The transformed dimensions of the result, in the order of `dims` and in their places. By
  /// default they keep their names. For irfft, the last one's size is the number of real entries.
  std::optional<DimensionRefs> new_dims;
  /// As in NumPy, the direction that divides by the size: "backward", "forward", or both by its
  /// root, "ortho".
  std::string norm = "backward";
};

Tensor fft(const Tensor& x, const DimensionRefs& dims, const FftOptions& options = {});
Tensor ifft(const Tensor& x, const DimensionRefs& dims, const FftOptions& options = {});
/// Of real `x`. Along the last of `dims`, only the n/2 + 1 frequencies from 0 up are kept.
Tensor rfft(const Tensor& x, const DimensionRefs& dims, const FftOptions& options = {});
/// The inverse of rfft. By default the last of `dims`, of size m, gets 2(m - 1) entries.
Tensor irfft(const Tensor& x, const DimensionRefs& dims, const FftOptions& options = {});

/// From [..., x, y, z] to [..., ky, kz, kx], unscaled. `k_dims` is kx, ky, kz.
Tensor fft3d(const Tensor& x, const DimensionRefs& k_dims);
/// From [..., ky, kz, kx] back to [..., x, y, z], divided by the number of cells.
Tensor ifft3d(const Tensor& x, const DimensionRefs& dims);

/// The angular wavenumber, 2π · numpy.fft.fftfreq, of each entry along `dim` of a transform of
/// cells that are `spacing` apart. For the halved dimension of an rfft, `cells` is its first size.
Tensor wavenumbers(const Mesh& mesh, const Dimension& dim, double spacing = 1,
                   DType dtype = DType::Float32, std::optional<Index> cells = {});

}  // namespace einloom
