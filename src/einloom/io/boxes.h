#pragma once

// Internal: moving boxes between strided arrays and the row-major bytes of files.

#include <bit>
#include <cstddef>
#include <span>

#include "einloom/base/function_ref.h"
#include "einloom/io/tensor.h"

namespace einloom::io {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

/// Data is buffered, and checked against checksums, in blocks of this size. It is part of the
/// checkpoint format.
inline constexpr Index kBlockBytes = 1 << 20;

/// Throws ValueError unless a box of `sizes` at `offset` lies within the tensor.
void expect_inside(const TensorInfo& tensor, const Extents& offset, const Extents& sizes);
/// As expect_inside, and throws TypeError if the values have another type.
void expect_valid(const TensorBox& box);

/// Tells whether boxes hold each element of their tensors exactly once, from a sum of hashes that
/// is wrong by a chance of about 2^-60. Comparing the boxes in pairs would take n² steps.
class Coverage {
 public:
  explicit Coverage(std::uint64_t sum = 0) : sum_(sum % kModulus) {}
  /// Of one box.
  Coverage(const TensorInfo& tensor, const Extents& offset, const Extents& sizes);
  /// Of a whole tensor.
  explicit Coverage(const TensorInfo& tensor)
      : Coverage(tensor, Extents(tensor.shape.size()), tensor.shape) {}

  void operator+=(Coverage other) { sum_ = (sum_ + other.sum_) % kModulus; }
  bool operator==(const Coverage&) const = default;
  std::uint64_t sum() const { return sum_; }

 private:
  static constexpr std::uint64_t kModulus = (std::uint64_t{1} << 61) - 1;  // A prime.
  std::uint64_t sum_;
};

/// Calls `visit(first, count)`, in order, for each run of consecutive elements that a box has in a
/// row-major tensor of `shape`.
void for_each_run(const Extents& shape, const Extents& offset, const Extents& sizes,
                  FunctionRef<void(Index, Index)> visit);

/// Goes through an array's elements in row-major order.
class ElementStream {
 public:
  explicit ElementStream(const Array& array);

  /// The bytes of the next `count` elements: in the array if they are consecutive there, and else
  /// gathered in a buffer that lasts until the next call.
  std::span<const std::byte> take(Index count);
  /// Sets the next elements.
  void put(std::span<const std::byte> bytes);
  /// Steps over the next `count` elements and returns their address if they are consecutive in
  /// memory. If they aren't, does nothing and returns null.
  std::byte* skip_consecutive(Index count);

 private:
  /// Calls `visit(address, count)` for each part of a row among the next elements.
  void for_each_row(Index count, FunctionRef<void(std::byte*, Index)> visit);

  std::byte* data_;
  Index width_;
  Extents shape_{1};    ///< With the axes merged where they can be.
  Extents strides_{1};  ///< In elements.
  Extents position_;
  std::vector<std::byte> buffer_;
};

}  // namespace einloom::io
