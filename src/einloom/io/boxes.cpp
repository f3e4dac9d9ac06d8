#include "einloom/io/boxes.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "einloom/base/fail.h"
#include "einloom/base/shape.h"
#include "einloom/io/file.h"

namespace einloom::io {
namespace {

Index offset_of(const Extents& position, const Extents& strides) {
  return std::inner_product(position.begin(), position.end(), strides.begin(), Index{0});
}

template <Index Width>
void copy_strided(std::byte* to, Index to_stride, const std::byte* from, Index from_stride,
                  Index count) {
  for (Index i = 0; i < count; ++i) {
    std::memcpy(to + i * to_stride * Width, from + i * from_stride * Width, Width);
  }
}

void copy_row(Index width, std::byte* to, Index to_stride, const std::byte* from, Index from_stride,
              Index count) {
  constexpr std::array kByWidth{copy_strided<1>, copy_strided<2>, copy_strided<4>, copy_strided<8>,
                                copy_strided<16>};
  if (to_stride == 1 && from_stride == 1) {
    std::memcpy(to, from, count * width);
  } else {
    kByWidth[std::countr_zero(static_cast<unsigned>(width))](to, to_stride, from, from_stride,
                                                             count);
  }
}

}  // namespace

TensorBox whole_tensor(std::string name, Array values) {
  TensorInfo tensor{std::move(name), values.dtype(), values.shape()};
  Extents origin(values.rank());
  return {std::move(tensor), std::move(origin), std::move(values)};
}

std::string describe(const TensorInfo& tensor) {
  std::string dimensions;
  for (std::size_t i = 0; i < std::min(tensor.shape.size(), tensor.dimension_names.size()); ++i) {
    dimensions +=
        fmt::format("{}{}:{}", i == 0 ? "(" : ",", tensor.dimension_names[i], tensor.shape[i]);
  }
  return fmt::format("{} {}", name_of(tensor.dtype),
                     dimensions.empty() ? to_string(tensor.shape) : dimensions + ")");
}

void expect_inside(const TensorInfo& tensor, const Extents& offset, const Extents& sizes) {
  const Extents& shape = tensor.shape;
  if (shape.size() > kMaxShapeRank) {
    fail("tensor \"{}\" has {} axes, but the limit is {}.", tensor.name, shape.size(),
         kMaxShapeRank);
  }
  element_count(shape);
  if (!tensor.dimension_names.empty() && tensor.dimension_names.size() != shape.size()) {
    fail("tensor \"{}\" has {} axes but {} dimension names.", tensor.name, shape.size(),
         tensor.dimension_names.size());
  }
  bool inside = offset.size() == shape.size() && sizes.size() == shape.size();
  for (std::size_t i = 0; inside && i < shape.size(); ++i) {
    inside = offset[i] >= 0 && sizes[i] >= 0 && sizes[i] <= shape[i] - offset[i];
  }
  if (!inside) {
    fail("tensor \"{}\", {}, has no box of shape {} at {}.", tensor.name, describe(tensor),
         to_string(sizes), to_string(offset));
  }
}

void expect_valid(const TensorBox& box) {
  expect_inside(box.tensor, box.offset, box.values.shape());
  if (box.values.dtype() != box.tensor.dtype) {
    fail<TypeError>("tensor \"{}\" holds {}, not {}.", box.tensor.name, name_of(box.tensor.dtype),
                    name_of(box.values.dtype()));
  }
}

// A box's value is the product of its intervals'. An interval's is the difference between the
// hashes of its ends, so adjacent boxes add up to their union.
Coverage::Coverage(const TensorInfo& tensor, const Extents& offset, const Extents& sizes)
    : Coverage(checksum_of(bytes_of(tensor.name))) {
  const auto hash = [name = sum_](std::uint64_t axis, std::uint64_t index) {
    const std::array key{name, axis, index};
    return checksum_of(std::as_bytes(std::span(key))) % kModulus;
  };
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const std::uint64_t interval =
        kModulus + hash(axis, offset[axis] + sizes[axis]) - hash(axis, offset[axis]);
    sum_ = static_cast<__uint128_t>(sum_) * interval % kModulus;
  }
}

void for_each_run(const Extents& shape, const Extents& offset, const Extents& sizes,
                  FunctionRef<void(Index, Index)> visit) {
  if (element_count(sizes) == 0) return;
  Extents outer = sizes;
  Index run = 1;
  for (bool whole = true; whole && !outer.empty(); outer.pop_back()) {
    run *= outer.back();
    whole = outer.back() == shape[outer.size() - 1];
  }
  const Extents strides = row_major_strides(shape);
  const Index first = offset_of(offset, strides);
  Extents position(outer.size());
  do {
    visit(first + offset_of(position, strides), run);
  } while (next_position(position, outer));
}

ElementStream::ElementStream(const Array& array)
    : data_(static_cast<std::byte*>(array.raw_data())), width_(size_of(array.dtype())) {
  for (int axis = 0; axis < array.rank(); ++axis) {
    const Index size = array.shape()[axis];
    const Index stride = array.strides()[axis];
    if (size == 1) continue;
    if (strides_.back() != size * stride) {
      shape_.push_back(1);
      strides_.emplace_back();
    }
    shape_.back() *= size;
    strides_.back() = stride;
  }
  position_.resize(shape_.size());
}

void ElementStream::for_each_row(Index count, FunctionRef<void(std::byte*, Index)> visit) {
  while (count > 0) {
    const Index length = std::min(count, shape_.back() - position_.back());
    visit(data_ + offset_of(position_, strides_) * width_, length);
    position_.back() += length - 1;
    next_position(position_, shape_);
    count -= length;
  }
}

std::byte* ElementStream::skip_consecutive(Index count) {
  std::byte* address = nullptr;
  if (strides_.back() == 1 && count <= shape_.back() - position_.back()) {
    for_each_row(count, [&](std::byte* row, Index) { address = row; });
  }
  return address;
}

std::span<const std::byte> ElementStream::take(Index count) {
  const auto size = static_cast<std::size_t>(count * width_);
  if (const std::byte* address = skip_consecutive(count)) return {address, size};
  buffer_.resize(size);
  std::byte* to = buffer_.data();
  for_each_row(count, [&](const std::byte* row, Index length) {
    copy_row(width_, to, 1, row, strides_.back(), length);
    to += length * width_;
  });
  return buffer_;
}

void ElementStream::put(std::span<const std::byte> bytes) {
  const std::byte* from = bytes.data();
  for_each_row(std::ssize(bytes) / width_, [&](std::byte* row, Index length) {
    copy_row(width_, row, strides_.back(), from, 1, length);
    from += length * width_;
  });
}

}  // namespace einloom::io
