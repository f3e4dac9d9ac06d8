#include "einloom/ops/fourier.h"

#include <cmath>
#include <numbers>

#include "einloom/base/fail.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/prim/fft.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

using Kind = prim::Fft::Kind;

struct Transform {
  std::string_view name;
  bool is_forward;
  bool is_real;
};

double scale_of(const Transform& transform, const std::string& norm, Index length) {
  if (norm == "ortho") return 1 / std::sqrt(static_cast<double>(length));
  if (norm != "backward" && norm != "forward") {
    fail(R"({}: norm is "{}", but must be "backward", "ortho" or "forward")", transform.name, norm);
  }
  return (norm == "forward") == transform.is_forward ? 1 / static_cast<double>(length) : 1;
}

std::vector<Dimension> result_dims(const Transform& transform, const Shape& from,
                                   const std::optional<DimensionRefs>& new_dims) {
  const std::vector<DimensionRef> given =
      new_dims ? new_dims->entries() : std::vector<DimensionRef>();
  if (new_dims && std::ssize(given) != from.ndims()) {
    fail("{}: {} new dimensions for the {} of {}", transform.name, given.size(), from.ndims(),
         to_string(from));
  }
  std::vector<Dimension> dims = from.dims();
  for (int i = 0; i < from.ndims(); ++i) {
    Dimension& dim = dims[i];
    if (transform.is_real && i + 1 == from.ndims()) {
      const bool is_odd = new_dims && given[i].size == 2 * dim.size - 1;
      dim.size = transform.is_forward ? dim.size / 2 + 1 : 2 * (dim.size - 1) + (is_odd ? 1 : 0);
    }
    if (from[i].size < 1 || dim.size < 1)
      fail(R"({}: dimension "{}" is too short)", transform.name, dim.name);
    if (!new_dims) continue;
    dim.name = given[i].name;
    if (given[i].size.value_or(dim.size) != dim.size) {
      fail(R"({}: {}:{} gives {} entries, but "{}" has {})", transform.name, from[i].name,
           from[i].size, dim.size, dim.name, given[i].size.value_or(0));
    }
  }
  return dims;
}

// Forward from the last dimension, and backward from the first. So a field that is split along its
// leading dimensions needs one all-to-all for each of them, and the real axis comes first or last.
Tensor transform_into(const Transform& transform, const Tensor& x, const Shape& from,
                      const std::vector<Dimension>& to, const Shape& shape,
                      const std::string& norm) {
  if (transform.is_real && transform.is_forward && is_complex(x.dtype())) {
    fail<TypeError>("rfft: {} is complex. Use fft.", to_string(x));
  }
  Tensor y = widen(x);
  if (!transform.is_real || !transform.is_forward)
    y = cast(y, promote(y.dtype(), DType::Complex64));
  const int count = from.ndims();
  std::vector<Dimension> current = to;
  for (int step = 0; step < count; ++step) {
    const int i = transform.is_forward ? count - 1 - step : step;
    Kind kind = transform.is_forward ? Kind::Forward : Kind::Backward;
    if (transform.is_real && i + 1 == count)
      kind = transform.is_forward ? Kind::RealForward : Kind::RealBackward;
    // A new name may still belong to a dimension whose turn has yet to come.
    const Shape others = y.shape() - Shape{from[i]};
    current[i].name = others.unused_name(to[i].name);
    std::vector<Dimension> dims = y.shape().dims();
    dims[y.shape().axis_of(from[i])] = current[i];
    std::optional<InternalScope> internal;
    if (step + 1 < count) {
      internal.emplace(x.graph());
    } else {
      dims = shape.dims();
      for (int j = 0; j < count; ++j) dims[shape.axis_of(to[j])] = current[j];
    }
    const Index length = kind == Kind::RealBackward ? to[i].size : from[i].size;
    y = prim::fft(y, kind, from[i], current[i], dims, scale_of(transform, norm, length));
  }
  return prim::rename(y, shape);
}

Tensor transform_in_place(const Transform& transform, const Tensor& x, const DimensionRefs& dims,
                          const FftOptions& options) {
  const Shape from = dims.within(transform.name, x.shape());
  if (from.ndims() == 0) fail("{}: the list of dimensions is empty", transform.name);
  const std::vector<Dimension> to = result_dims(transform, from, options.new_dims);
  std::vector<Dimension> shape = x.shape().dims();
  for (int i = 0; i < from.ndims(); ++i) shape[x.shape().axis_of(from[i])] = to[i];
  return transform_into(transform, x, from, to, shape, options.norm);
}

// `order` gives the places, among x's last three dimensions, of the first, second and third.
Tensor transform_3d(const Transform& transform, const Tensor& x, const DimensionRefs& new_dims,
                    std::array<int, 3> order, std::array<int, 3> new_order) {
  const int first = x.shape().ndims() - 3;
  if (first < 0) fail("{}: {} has fewer than three dimensions", transform.name, to_string(x));
  const Shape from{x.shape()[first + order[0]], x.shape()[first + order[1]],
                   x.shape()[first + order[2]]};
  const std::vector<Dimension> to = result_dims(transform, from, new_dims);
  std::vector<Dimension> shape = x.shape().dims();
  for (int i = 0; i < 3; ++i) shape[first + new_order[i]] = to[i];
  return transform_into(transform, x, from, to, shape, "backward");
}

}  // namespace

Tensor fft(const Tensor& x, const DimensionRefs& dims, const FftOptions& options) {
  return transform_in_place({"fft", true, false}, x, dims, options);
}

Tensor ifft(const Tensor& x, const DimensionRefs& dims, const FftOptions& options) {
  return transform_in_place({"ifft", false, false}, x, dims, options);
}

Tensor rfft(const Tensor& x, const DimensionRefs& dims, const FftOptions& options) {
  return transform_in_place({"rfft", true, true}, x, dims, options);
}

Tensor irfft(const Tensor& x, const DimensionRefs& dims, const FftOptions& options) {
  return transform_in_place({"irfft", false, true}, x, dims, options);
}

Tensor fft3d(const Tensor& x, const DimensionRefs& k_dims) {
  return transform_3d({"fft3d", true, false}, x, k_dims, {0, 1, 2}, {2, 0, 1});
}

Tensor ifft3d(const Tensor& x, const DimensionRefs& dims) {
  return transform_3d({"ifft3d", false, false}, x, dims, {2, 0, 1}, {0, 1, 2});
}

Tensor wavenumbers(const Mesh& mesh, const Dimension& dim, double spacing, DType dtype,
                   std::optional<Index> cells) {
  if (cells && (*cells < 1 || *cells / 2 + 1 != dim.size)) {
    fail(R"(wavenumbers: an rfft of {} cells doesn't give the {} entries of "{}")", *cells,
         dim.size, dim.name);
  }
  if (!(spacing > 0)) fail("wavenumbers: the spacing is {}, but must be positive", spacing);
  const Tensor index = range(mesh, dim, DType::Float64);
  const Tensor waves = cells ? index : where(2 * index < dim.size, index, index - dim.size);
  return cast(
      waves * (2 * std::numbers::pi / (spacing * static_cast<double>(cells.value_or(dim.size)))),
      dtype);
}

}  // namespace einloom
